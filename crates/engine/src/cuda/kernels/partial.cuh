// Large batches of narrow networks. Each warp takes 16 rows through the row work with no barrier.
// The block then adds the chunk's share to sums over the batch, which stay in its registers.

// The number of this thread's group of four warps. The shuffle tells the compiler that a warp agrees.
INLINE u32 group_index() { return __shfl_sync(~0u, threadIdx.x / 128, 0); }

template <u32 CHUNK>
INLINE bool warp_has_rows(u32 first_row, u32 warp_row) {
  return (CHUNK == 128 || warp_row < CHUNK) && (BATCH % CHUNK == 0 || first_row + warp_row < BATCH);
}

// Waits for the last chunk's sums. The rows that a short chunk lacks must add nothing to them.
template <u32 CHUNK, u32 BYTES>
INLINE void begin_chunk(u32 first_row) {
  __syncthreads();
  if (BATCH % CHUNK != 0 && first_row + CHUNK > BATCH) clear<BYTES>();
}

// `mma` takes neighbouring registers. The assembler would gather them anew for each one, unless they
// come from a copy that it cannot see through: the grid has one layer of blocks, so this is an xor with 0.
INLINE uint4 copied(uint4 x) { return {x.x ^ blockIdx.z, x.y ^ blockIdx.z, x.z ^ blockIdx.z, x.w ^ blockIdx.z}; }

// A warp's rows by a matrix of weights. The rows are `a`, so that they are loaded once.
template <class Team, class Rows, class Weights, class Epilogue>
INLINE void warp_product(Team team, Rows rows, Weights weights, Epilogue epilogue) {
  constexpr u32 ACROSS = ceil_div(Team::COLS, 16), TOGETHER = least(ACROSS, 4);
#pragma unroll 1
  for (u32 first = 0; first < ACROSS; first += TOGETHER) {
    // All the sums come before any store, which the compiler would not move later loads across.
    Tile<16> tiles[TOGETHER];
#pragma unroll(UNROLLED<typename Rows::Type>)
    for (u32 k = 0; k < Weights::DEPTH; k += SLICE<Rows>) {
      const uint4 even = fragment(rows, team.first_row + 2 * lane_line(), k), odd = fragment(rows, team.first_row + 2 * lane_line() + 1, k);
      const uint4 front = copied({even.x, odd.x, even.y, odd.y}), back = copied({even.z, odd.z, even.w, odd.w});
#pragma unroll
      for (u32 part = 0; part < 2 * TOGETHER; part++) {
        if (first + part / 2 >= ACROSS) break;
        const uint4 other = fragment(weights, (first + part / 2) * 16 + 2 * lane_line() + part % 2, k);
        mma(typename Rows::Type{}, tiles[part / 2].sums[part % 2], front, {other.x, other.y});
        mma(typename Rows::Type{}, tiles[part / 2].sums[part % 2], back, {other.z, other.w});
      }
    }
    const auto run = [&](auto self, auto t) -> void {
      const Spot<2, 4> spot{team.first_row + Tile<16>::a_offset(), (first + t.VALUE) * 16 + Tile<16>::b_offset()};
      const bool inside = team.has_row(spot.row) && (Team::COLS % (16 * TOGETHER) == 0 || spot.col < Team::COLS);
      const auto finish = epilogue(inside ? spot : Spot<2, 4>{team.first_row, 0});
      if constexpr (decltype(t)::VALUE + 1 < TOGETHER) self(self, Constant<decltype(t)::VALUE + 1>{});
      if (inside) finish(tiles[t.VALUE].template patch<true>());
    };
    run(run, Constant<0>{});
  }
}

// The rows that one matrix instruction sums over.
template <class M>
constexpr u32 TERMS_AT_ONCE = 32 / sizeof(typename M::Type);

// 16 columns of a matrix over the terms of instruction number `turn` from `first_row`, in the order
// of an `a` operand or of two `b` operands. Rows go in the order that they lie in a tile.
template <bool IS_A, class M>
INLINE uint4 column_fragment(M matrix, u32 first_row, u32 turn, u32 col) {
  constexpr bool IS_BF16 = sizeof(typename M::Type) == 2;
  uint4 x;
  if constexpr (IS_BF16 && M::ON_CHIP) {
    const u32 quarter = threadIdx.x % 32 / 8, down = IS_A ? quarter / 2 : quarter % 2, across = IS_A ? quarter % 2 : quarter / 2;
    const u32 address = shared_address(matrix.at(first_row + 16 * turn + threadIdx.x % 8 * 2 + down, col + 8 * across));
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(x.x), "=r"(x.y), "=r"(x.z), "=r"(x.w) : "r"(address) : "memory");
  } else {
    const auto quarter = [&](u32 down, u32 across) {
      const auto bits = [&](u32 row) { return __float_as_uint(matrix(first_row + row, col + 8 * across + lane_line())); };
      if (!IS_BF16) return bits(turn / 2 * 16 + turn % 2 + 8 * down + 2 * lane_part());
      return bits(16 * turn + down + 4 * lane_part()) >> 16 | bits(16 * turn + down + 4 * lane_part() + 2);
    };
    x = {quarter(0, 0), quarter(!IS_A, IS_A), quarter(IS_A, !IS_A), quarter(1, 1)};
  }
  return x;
}

template <bool IS_A, class T>
INLINE uint4 column_fragment(Ones<T> ones, u32, u32, u32) { return fragment(ones, 0, 0); }

// A block's running sum of `aᵀ b`, which is ROWS by COLS. With COLS 0 it is the sum of `a`'s rows.
template <u32 ROWS, u32 COLS, u32 THREADS>
struct PartialProduct {
  static constexpr u32 ACROSS = COLS ? ceil_div(COLS, 16) : 1, TILES = ceil_div(ROWS, 16) * ACROSS;
  static constexpr u32 EACH = ceil_div(TILES, THREADS / 32), HALVES = COLS ? 2 : 1;
  Sums sums[EACH][HALVES]{};

  // Column sums go to the last warps, since the first have the most tiles of products.
  static INLINE u32 first_tile() { return (COLS ? threadIdx.x : THREADS - 1 - threadIdx.x) / 32 * EACH; }

  template <u32 CHUNK, class A, class B = Ones<typename A::Type>>
  INLINE void add(u32 first_row, A a, B b = {}) {
    if (first_tile() >= TILES) return;
#pragma unroll(UNROLLED<typename A::Type>)
    for (u32 turn = 0; turn < CHUNK / TERMS_AT_ONCE<A>; turn++) {
      uint4 left;
#pragma unroll
      for (u32 t = 0; t < EACH; t++) {
        const u32 tile = TILES % EACH == 0 ? first_tile() + t : min(first_tile() + t, TILES - 1);
        if (t == 0 || ACROSS % EACH != 0) left = column_fragment<true>(a, first_row, turn, tile / ACROSS * 16);
        const uint4 right = column_fragment<false>(b, first_row, turn, tile % ACROSS * 16);
        mma(typename A::Type{}, sums[t][0], left, {right.x, right.y});
        if constexpr (HALVES == 2) mma(typename A::Type{}, sums[t][1], left, {right.z, right.w});
      }
    }
  }

  template <class Stack>
  INLINE void store(Stack stack) {
#pragma unroll
    for (u32 part = 0; part < EACH * HALVES * 2; part++) {
      const u32 t = part / 2 / HALVES, half = part / 2 % HALVES, lower = part % 2, tile = first_tile() + t;
      const u32 row = tile / ACROSS * 16 + 8 * lower + lane_line(), col = tile % ACROSS * 16 + 8 * half + 2 * lane_part();
      const Floats<2> pair{sums[t][half][2 * lower], sums[t][half][2 * lower + 1]};
      if (row >= ROWS) continue;
      if constexpr (COLS == 0) {
        if (col == 0) *stack.at(blockIdx.x, row) = pair[0];
      } else if (col < COLS) {
        stack.store(Spot<1, 2>{blockIdx.x * ROWS + row, col}, pair);
      }
    }
  }
};

// A block's running sum of each column of an f32 matrix. LANES neighbouring threads share a column.
template <u32 COLS, u32 THREADS>
struct PartialColumnSum {
  static constexpr u32 LANES = 32 * COLS <= THREADS ? 32 : 1, ROUNDS = ceil_div(COLS * LANES, THREADS);
  Floats<ROUNDS> totals{};

  template <class Visit>
  INLINE void each_column(Visit visit) {
#pragma unroll
    for (u32 round = 0; round < ROUNDS; round++) {
      const u32 col = (round * THREADS + THREADS - 1 - threadIdx.x) / LANES;
      if (col < COLS) visit(col, totals[round]);
    }
  }

  template <u32 CHUNK, class Source>
  INLINE void add(u32 first_row, Source source) {
    each_column([&](u32 col, float& total) {
      float of_chunk = 0.f;
#pragma unroll 16
      for (u32 row = threadIdx.x % LANES; row < CHUNK; row += LANES) of_chunk += source(first_row + row, col);
      total += of_chunk;
    });
  }

  template <class Stack>
  INLINE void store(Stack stack) {
    each_column([&](u32 col, float total) {
      total = across_lanes<Sum, 1, LANES>(total);
      if (threadIdx.x % LANES == 0) *stack.at(blockIdx.x, col) = total;
    });
  }
};
