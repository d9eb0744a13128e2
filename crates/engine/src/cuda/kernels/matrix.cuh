// Matrices in memory, and the patches of them that threads load and store.
//
// Buffers start as zeros and are padded so that any patch with its corner inside fits. Stores keep
// the padding zero, since products sum over it.

// The corner of H rows by W columns. It is a multiple of both.
template <u32 H, u32 W>
struct Spot {
  u32 row, col;
  static constexpr u32 SIZE = H * W;
  INLINE u32 row_of(u32 element) const { return row + element / W; }
  INLINE u32 col_of(u32 element) const { return col + element % W; }
};

template <u32 SIZE>
struct Floats {
  float at[SIZE];
  INLINE float& operator[](u32 index) { return at[index]; }
  INLINE float operator[](u32 index) const { return at[index]; }
};

struct Bf16 { unsigned short bits; };
struct Tf32 { float value; };

// Aligned so that it moves in one instruction, or in as few as can be.
template <class T, u32 N>
struct alignas(least(sizeof(T) * N, 16)) Vector { T at[N]; };

INLINE u32 to_tf32(float x) {
  u32 bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
  return bits;
}

INLINE u32 to_bf16_pair(float first, float second) {
  u32 bits;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(second), "f"(first));
  return bits;
}

template <u32 N, class T>
INLINE Floats<N> read(const T* from) {
  Floats<N> x;
  const auto vector = *reinterpret_cast<const Vector<T, N>*>(from);
#pragma unroll
  for (u32 i = 0; i < N; i++) {
    if constexpr (sizeof(T) == 2) x[i] = __uint_as_float(u32(vector.at[i].bits) << 16);
    else x[i] = reinterpret_cast<const float&>(vector.at[i]);
  }
  return x;
}

template <u32 N>
INLINE void write(float* to, Floats<N> x) {
  Vector<float, N> vector;
#pragma unroll
  for (u32 i = 0; i < N; i++) vector.at[i] = x[i];
  *reinterpret_cast<Vector<float, N>*>(to) = vector;
}

template <u32 N>
INLINE void write(Tf32* to, Floats<N> x) {
#pragma unroll
  for (u32 i = 0; i < N; i++) x[i] = __uint_as_float(to_tf32(x[i]));
  write(&to->value, x);
}

template <u32 N>
INLINE void write(Bf16* to, Floats<N> x) {
  if constexpr (N == 1) {
    to->bits = to_bf16_pair(x[0], 0.f);
  } else {
    Vector<u32, N / 2> pairs;
#pragma unroll
    for (u32 i = 0; i < N / 2; i++) pairs.at[i] = to_bf16_pair(x[2 * i], x[2 * i + 1]);
    *reinterpret_cast<Vector<u32, N / 2>*>(to) = pairs;
  }
}

// An order places element `k` of a line. A line is a row, or in a transposed matrix a column.
template <u32 PITCH>
struct Pitched {
  static INLINE u32 offset(u32 line, u32 k) { return line * PITCH + k; }
};

// How a line's four 16-byte parts change places, so that a column spreads over all the banks.
enum Swizzle { UNSWIZZLED, FOR_WARPS, FOR_WGMMA };

// Slices of 64 bytes of all the LINES, so that what a matrix instruction loads is contiguous.
// A warp takes the even and the odd lines of 16 separately, so they are kept apart.
template <class T, u32 LINES, Swizzle SWIZZLE>
struct Tiled {
  static constexpr u32 SLICE = 64 / sizeof(T);
  static INLINE u32 offset(u32 line, u32 k) {
    const u32 slot = LINES == 8 ? line % 8 : line % 2 * 8 + line % 16 / 2;
    const u32 turn = SWIZZLE == FOR_WARPS ? (slot & 2) | (slot >> 2 & 1) : SWIZZLE == FOR_WGMMA ? slot >> 1 & 3 : 0;
    return (k / SLICE * LINES + (LINES == 8 ? 0 : line / 16 * 16) + slot) * SLICE + (k % SLICE ^ turn * SLICE / 4);
  }
};

// Weights in shared memory for `wgmma`, with each 32 lines in the order that leaves a thread 8
// neighbouring columns of the product.
template <class T, u32 LINES>
struct Interleaved {
  static constexpr u32 SLICE = 64 / sizeof(T);
  static INLINE u32 offset(u32 line, u32 k) {
    const u32 slot = line / 32 * 32 + line % 8 / 2 * 8 + line % 32 / 8 * 2 + line % 2;
    return (k / SLICE * LINES + slot) * SLICE + (k % SLICE ^ (slot >> 1 & 3) * SLICE / 4);
  }
};

template <class T, u32 ROWS_, u32 COLS_, class Order_, bool TRANSPOSED, bool ON_CHIP_>
struct Matrix {
  using Type = T;
  using Order = Order_;
  static constexpr bool ON_CHIP = ON_CHIP_;
  static constexpr u32 ROWS = ROWS_, COLS = COLS_;
  static constexpr u32 LINES = TRANSPOSED ? COLS : ROWS, DEPTH = TRANSPOSED ? ROWS : COLS;
  // The most elements that any order keeps together.
  static constexpr u32 LONGEST_RUN = 16 / sizeof(T);

  T* data;
  u32 first_row;  // Shared memory holds one chunk of the rows.

  INLINE T* at(u32 line, u32 k) const {
    return data + (TRANSPOSED ? Order::offset(line, k - first_row) : Order::offset(line - first_row, k));
  }

  INLINE float operator()(u32 row, u32 col) const { return read<1>(at(row, col))[0]; }
  INLINE float operator[](u32 position) const { return (*this)(position / COLS, position % COLS); }

  // A matrix of one row or one column repeats to fill the patch.
  template <u32 H, u32 W>
  INLINE Floats<H * W> load(Spot<H, W> spot) const {
    static_assert(!TRANSPOSED);
    constexpr u32 RUN = COLS == 1 ? 1 : least(W, LONGEST_RUN);
    Floats<H * W> patch;
#pragma unroll
    for (u32 e = 0; e < H * W; e += RUN) {
      const auto run = read<RUN>(at(ROWS == 1 ? 0 : spot.row_of(e), COLS == 1 ? 0 : spot.col_of(e)));
#pragma unroll
      for (u32 k = 0; k < RUN; k++) patch[e + k] = run[k];
    }
    return patch;
  }

  template <u32 H, u32 W>
  INLINE void store(Spot<H, W> spot, Floats<H * W> patch) const {
    constexpr u32 WIDTH = COLS == 1 ? 1 : W, ALONG = TRANSPOSED ? H : WIDTH, RUN = least(ALONG, LONGEST_RUN);
#pragma unroll
    for (u32 start = 0; start < H * WIDTH; start += RUN) {
      const u32 line = start / ALONG, first = start % ALONG;
      Floats<RUN> run;
#pragma unroll
      for (u32 k = 0; k < RUN; k++) {
        const u32 h = TRANSPOSED ? first + k : line, w = TRANSPOSED ? line : first + k;
        const bool inside = (ROWS % H == 0 || spot.row + h < ROWS) && (COLS % WIDTH == 0 || spot.col + w < COLS);
        run[k] = inside ? patch[h * W + w] : 0.f;
      }
      write(TRANSPOSED ? at(spot.col + line, spot.row + first) : at(spot.row + line, spot.col + first), run);
    }
  }
};

// The caller's memory, which has no padding. Each step has ROWS rows of it, and keeps `rows_kept`.
template <u32 ROWS, u32 COLS>
struct Output {
  float* data;
  u32 rows_kept;

  INLINE Output(const Step& step, u32 tensor, u32 rows_kept) : rows_kept(rows_kept) {
    data = static_cast<float*>(step.cursor->tensors[tensor].data) + step.in_run * ROWS * COLS;
  }

  template <u32 H, u32 W>
  INLINE void store(Spot<H, W> spot, Floats<H * W> patch) const {
#pragma unroll
    for (u32 e = 0; e < H * W; e++) {
      if (spot.row_of(e) < rows_kept && spot.col_of(e) < COLS) data[spot.row_of(e) * COLS + spot.col_of(e)] = patch[e];
    }
  }
};

// Aligned for the swizzles.
extern __shared__ __align__(512) char shared[];

INLINE u32 shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Starts to copy a matrix into shared memory, with the padding that a product sums over. It is there
// after `await_staging` and a barrier.
template <class To, class From>
INLINE void stage(To to, From from) {
  constexpr u32 RUNS = 2 * ceil_div(To::DEPTH, 2 * To::LONGEST_RUN);
  for (u32 run = threadIdx.x; run < To::LINES * RUNS; run += blockDim.x) {
    const u32 line = run / RUNS, k = run % RUNS * To::LONGEST_RUN;
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to.at(line, k))), "l"(from.at(line, k)) : "memory");
  }
}

INLINE void await_staging() { asm volatile("cp.async.wait_all;" ::: "memory"); }

template <u32 BYTES>
INLINE void clear() {
  for (u32 at = 16 * threadIdx.x; at < BYTES; at += 16 * blockDim.x) *reinterpret_cast<uint4*>(shared + at) = {};
  __syncthreads();
}
