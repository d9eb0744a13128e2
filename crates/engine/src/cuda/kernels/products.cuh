// Matrix products on tensor cores.
//
// Both operands are tiled with the summed axis along their lines, so every product is
// `sums[i][j] = Σ a[i][k] b[j][k]`. A lane loads 16 bytes of each 64-byte slice of a line. That is
// not the order of `k` that `mma` names, but it is the same on both sides, which is all a sum needs.

using Sums = Floats<4>;

INLINE u32 lane_line() { return threadIdx.x % 32 / 4; }
INLINE u32 lane_part() { return threadIdx.x % 4; }

template <class M>
constexpr u32 SLICE = 64 / sizeof(typename M::Type);

template <class M>
INLINE uint4 fragment(M matrix, u32 line, u32 k) {
  return *reinterpret_cast<const uint4*>(matrix.at(line, k + lane_part() * SLICE<M> / 4));
}

// The operand that makes a product a column sum.
template <class T>
struct Ones {};

template <class T>
INLINE uint4 fragment(Ones<T>, u32, u32) {
  const u32 one = sizeof(T) == 2 ? 0x3f803f80 : 0x3f800000;
  return {one, one, one, one};
}

#define MMA(shape_and_types)                                                                              \
  asm("mma.sync.aligned." shape_and_types " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"        \
      : "+f"(sums.at[0]), "+f"(sums.at[1]), "+f"(sums.at[2]), "+f"(sums.at[3])                            \
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y))

INLINE void mma(Bf16, Sums& sums, uint4 a, uint2 b) { MMA("m16n8k16.row.col.f32.bf16.bf16.f32"); }
INLINE void mma(Tf32, Sums& sums, uint4 a, uint2 b) { MMA("m16n8k8.row.col.f32.tf32.tf32.f32"); }

template <class T>
constexpr bool IS_F32 = false;
template <>
constexpr bool IS_F32<float> = true;

INLINE u32 high_part(u32 x) { return x & 0xffffe000; }
INLINE u32 low_part(u32 x) { return __float_as_uint(__uint_as_float(x) - __uint_as_float(high_part(x))); }

// f32 as three tf32 products of high and low parts, which keep 21 bits of each operand. The running
// sum is kept outside, since tensor cores round toward zero and would bias it.
INLINE void mma(float, Sums& sums, uint4 a, uint2 b) {
  const uint4 a_high{high_part(a.x), high_part(a.y), high_part(a.z), high_part(a.w)};
  const uint2 b_high{high_part(b.x), high_part(b.y)};
  Sums part{};
  mma(Tf32{}, part, {low_part(a.x), low_part(a.y), low_part(a.z), low_part(a.w)}, b_high);
  mma(Tf32{}, part, a_high, {low_part(b.x), low_part(b.y)});
  mma(Tf32{}, part, a_high, b_high);
#pragma unroll
  for (u32 e = 0; e < 4; e++) sums[e] += part[e];
}

// Unrolling f32's long products gains little, and takes seconds to compile.
template <class T>
constexpr u32 UNROLLED = IS_F32<T> ? 1 : 4;

// A warp's share of 16 lines of `a`, some slices ahead of their use. Weights depend on no
// activation, so their first slices are asked for before the barrier that precedes their product.
template <class A, u32 TERMS>
struct Stream {
  static constexpr u32 SLICES = ceil_div(TERMS, SLICE<A>), AHEAD = least(SLICES, 8);
  uint4 even[AHEAD], odd[AHEAD];

  INLINE void load(A a, u32 line, u32 k, u32 slot) {
    even[slot] = fragment(a, line + 2 * lane_line(), k);
    odd[slot] = fragment(a, line + 2 * lane_line() + 1, k);
  }

  INLINE void start(A a, u32 line) {
#pragma unroll
    for (u32 slot = 0; slot < AHEAD; slot++) load(a, line, slot * SLICE<A>, slot);
  }
};

// 16 lines of `a` by LINES (8 or 16) lines of `b`. A lane ends with 2 neighbouring lines of `a`
// against EACH neighbouring lines of `b`.
template <u32 LINES>
struct Tile {
  static constexpr u32 EACH = LINES / 4;
  Sums sums[LINES / 8]{};

  static INLINE u32 a_offset() { return 2 * lane_line(); }
  static INLINE u32 b_offset() { return EACH * lane_part(); }

  template <class A, u32 TERMS, class B>
  INLINE void add(Stream<A, TERMS>& stream, A a, u32 a_line, B b, u32 b_line) {
    using S = Stream<A, TERMS>;
    // With 8 lines a second chain of sums keeps the tensor core from waiting on itself.
    Sums spare{};
#pragma unroll(UNROLLED<typename A::Type>)
    for (u32 start = 0; start < S::SLICES; start += S::AHEAD) {
#pragma unroll
      for (u32 slot = 0; slot < S::AHEAD; slot++) {
        if (start + slot >= S::SLICES) break;
        const u32 k = (start + slot) * SLICE<A>;
        const uint4 even = stream.even[slot], odd = stream.odd[slot];
#pragma unroll
        for (u32 half = 0; half < LINES / 8; half++) {
          const uint4 other = fragment(b, b_line + LINES / 8 * lane_line() + half, k);
          mma(typename A::Type{}, sums[half], {even.x, odd.x, even.y, odd.y}, {other.x, other.y});
          mma(typename A::Type{}, LINES == 8 ? spare : sums[half], {even.z, odd.z, even.w, odd.w}, {other.z, other.w});
        }
        if (start + slot + S::AHEAD < S::SLICES) stream.load(a, a_line, k + S::AHEAD * SLICE<A>, slot);
      }
    }
#pragma unroll
    for (u32 e = 0; e < 4 && LINES == 8; e++) sums[0][e] += spare[e];
  }

  template <u32 TERMS, class A, class B>
  INLINE void add(A a, u32 a_line, B b, u32 b_line) {
    Stream<A, TERMS> stream;
    stream.start(a, a_line);
    add(stream, a, a_line, b, b_line);
  }

  INLINE float operator()(u32 a, u32 b) const { return LINES == 8 ? sums[0][2 * a + b] : sums[b % 2][2 * a + b / 2]; }

  template <bool A_IS_ROWS>
  INLINE Floats<2 * EACH> patch() const {
    Floats<2 * EACH> patch;
#pragma unroll
    for (u32 e = 0; e < 2 * EACH; e++) patch[e] = A_IS_ROWS ? (*this)(e / EACH, e % EACH) : (*this)(e % 2, e / 2);
    return patch;
  }
};

INLINE constexpr u32 largest_divisor(u32 of, u32 most) { return most <= 1 ? 1 : of % most == 0 ? most : largest_divisor(of, most - 1); }

// One place for all of a function's products.
INLINE Sums& exchange(u32 thread) {
  __shared__ __align__(16) Sums of_each_thread[512];
  return of_each_thread[thread];
}

// Adds to the sums of a warp that `collects` those of the SHARES - 1 warps after it.
template <u32 SHARES>
INLINE void add_shares(Sums& sums, bool collects) {
  __syncthreads();  // An earlier product may still be reading.
  write(exchange(threadIdx.x).at, sums);
  __syncthreads();
  if (!collects) return;
#pragma unroll
  for (u32 share = 1; share < SHARES; share++) {
    const Sums other = read<4>(exchange(threadIdx.x + 32 * share).at);
#pragma unroll
    for (u32 e = 0; e < 4; e++) sums[e] += other[e];
  }
}

// A chunk of rows by a matrix of weights, which are `a` so that as few as 8 rows fill a tile.
template <class Team, class Weights>
struct RowProduct {
  static constexpr u32 LINES = least(Team::SPAN, 16), WARPS = Team::THREADS / 32;
  static constexpr u32 DOWN = Team::SPAN / LINES, TILES = ceil_div(Team::COLS, 16) * DOWN, ROUNDS = ceil_div(TILES, WARPS);
  // Long sums are shared out among warps that would otherwise have no tile.
  static constexpr u32 SLICES = ceil_div(Weights::DEPTH, SLICE<Weights>);
  static constexpr u32 SHARES = LINES == 8 && SLICES > 8 ? largest_divisor(SLICES, least(WARPS / TILES, SLICES / 4)) : 1;
  static constexpr u32 TERMS = SLICES / SHARES * SLICE<Weights>;

  Team team;
  Weights weights;
  Stream<Weights, TERMS> stream;

  INLINE RowProduct(Team team, Weights all) : team(team), weights(own_share(all)) { request(tile_of(0)); }

  // A warp goes down its columns, whose weights the stream may then hold throughout.
  INLINE u32 tile_of(u32 round) const { return team.thread / 32 / SHARES * ROUNDS + round; }

  template <class M>
  INLINE M own_share(M matrix) const {
    return {matrix.data + M::Order::offset(0, team.thread / 32 % SHARES * TERMS), matrix.first_row};
  }

  INLINE void request(u32 tile) {
    if (tile < TILES) stream.start(weights, tile / DOWN * 16);
  }

  template <class Rows, class Epilogue>
  INLINE void finish(Rows rows, Epilogue epilogue) {
#pragma unroll 2
    for (u32 round = 0; round < ROUNDS; round++) {
      const u32 index = tile_of(round), row = team.first_row + index % DOWN * LINES, col = index / DOWN * 16;
      const bool has_tile = index < TILES && team.has_row(row);
      if (SHARES == 1 && index >= TILES) return;
      Tile<LINES> tile;
      using Corner = Spot<Tile<LINES>::EACH, 2>;
      const Corner spot{row + tile.b_offset(), col + tile.a_offset()};
      const bool inside = has_tile && team.has_row(spot.row) && (Team::COLS % 16 == 0 || spot.col < Team::COLS);
      const auto finish = epilogue(inside ? spot : Corner{team.first_row, 0});
      if (has_tile) tile.add(stream, weights, col, own_share(rows), row);
      const bool keeps_weights = SLICES == decltype(stream)::AHEAD && (index + 1) % DOWN > 0;
      if (round + 1 < ROUNDS && !keeps_weights) request(index + 1);
      const bool stores = inside && team.thread / 32 % SHARES == 0;
      if constexpr (SHARES > 1) add_shares<SHARES>(tile.sums[0], stores);
      if (stores) finish(tile.template patch<false>());
    }
  }
};

// A warp takes a 16 by 16 tile of the result through all the terms.
template <class Left, class Right, class Epilogue>
INLINE void tile_product(u32 warp, Left left, Right right, Epilogue epilogue) {
  constexpr u32 ACROSS = ceil_div(Right::LINES, 16);
  const u32 row = warp / ACROSS * 16, col = warp % ACROSS * 16;
  if (row >= Left::LINES) return;
  Tile<16> tile;
  const Spot<2, 4> spot{row + tile.a_offset(), col + tile.b_offset()};
  const bool inside = spot.row < Left::LINES && spot.col < Right::LINES;
  const auto finish = epilogue(inside ? spot : Spot<2, 4>{row, col});
  tile.add<Left::DEPTH>(left, row, right, col);
  if (inside) finish(tile.patch<true>());
}

// A warp sums 16 columns of a matrix that is laid out for products.
template <class Source, class Epilogue>
INLINE void tile_column_sum(u32 warp, Source source, Epilogue epilogue) {
  if (warp * 16 >= Source::LINES) return;
  Tile<8> tile;
  const u32 col = warp * 16 + tile.a_offset();
  const auto finish = epilogue(Spot<1, 2>{0, col < Source::LINES ? col : 0});
  tile.add<Source::DEPTH>(source, warp * 16, Ones<typename Source::Type>{}, 0);
  if (col < Source::LINES && lane_part() == 0) finish(Floats<2>{tile(0, 0), tile(1, 0)});
}
