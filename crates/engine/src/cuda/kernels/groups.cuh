// Hopper's `wgmma`, with which a group of four warps multiplies 64 lines in shared memory by others.
// The instruction names each register of its sums, so `wgmma.rs` prints one for each width.

#if __CUDA_ARCH__ == 900

template <bool BY_COLUMNS, u32 COUNT>
INLINE void wgmma(Floats<COUNT>& sums, u64 a, u64 b, u32 adds);

// `wgmma` counts shared memory in units of 16 bytes.
INLINE u32 place_of(const void* lines) { return shared_address(lines) / 16 % 0x4000; }

// The lines at a place, as `wgmma` names them: swizzled by 64 bytes, and 512 bytes to each 8.
INLINE u64 describe(u32 place) { return 2ull << 62 | 32ull << 32 | place; }

template <u32 RUNNING>
INLINE void await_products() { asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(RUNNING) : "memory"); }

// Keeps the compiler from moving a use of sums to before the wait for them.
template <u32 SIZE>
INLINE void pin(Floats<SIZE>& sums) {
#pragma unroll
  for (u32 e = 0; e < SIZE; e++) asm volatile("" : "+f"(sums[e])::"memory");
}

// Lets `wgmma` see what this thread has stored in shared memory, after the next barrier.
INLINE void publish_stores() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

template <u32 THREADS>
INLINE void meet(u32 barrier) { asm volatile("bar.sync %0, %1;" ::"r"(barrier), "n"(THREADS) : "memory"); }

INLINE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// As `warp_product`, where the weights are in shared memory too. They are then read once for the
// whole group, so a warp must take part even if it has no rows.
template <u32 WIDTH, class Team, class Rows, class Weights, class Epilogue>
INLINE void group_product(Team team, u32 group, Rows rows, Weights weights, Epilogue epilogue) {
  constexpr u32 TERMS = SLICE<Rows> / 2;
  publish_stores();
  meet<128>(1 + group);
#pragma unroll 1
  for (u32 first = 0; first < Team::COLS; first += WIDTH) {
    const u32 a = place_of(rows.data + group * 64 * SLICE<Rows>), b = place_of(weights.data + first * SLICE<Rows>);
    Floats<WIDTH / 2> sums;
    begin_products();
#pragma unroll
    for (u32 k = 0; k < Weights::DEPTH; k += TERMS) {
      const auto from = [&](auto matrix) { return decltype(matrix)::Order::offset(0, k) * sizeof(*matrix.data) / 16; };
      wgmma<false>(sums, describe(a + from(rows)), describe(b + from(weights)), k > 0);
    }
    commit_products();
    const auto start = [&](u32 part) {
      const Spot<2, 8> spot{team.first_row + Tile<16>::a_offset(), first + 32 * part + 8 * lane_part()};
      const bool inside = (BATCH % 128 == 0 || spot.row < BATCH) && (Team::COLS % WIDTH == 0 || spot.col < Team::COLS);
      const auto finish = epilogue(inside ? spot : Spot<2, 8>{team.first_row, 0});
      return [=, &sums] {
        Floats<16> patch;
#pragma unroll
        for (u32 e = 0; e < 16; e++) patch[e] = sums[16 * part + e % 8 / 2 * 4 + e / 8 * 2 + e % 2];
        if (inside) finish(patch);
      };
    };
    const auto front = start(0), back = start(WIDTH / 32 - 1);
    await_products<0>();
    pin(sums);
    front();
    if (WIDTH > 32) back();
  }
}

// As `PartialProduct` for a block of two groups, in bf16, which `wgmma` can read by columns. `add`
// only starts the products.
template <u32 ROWS, u32 COLS>
struct GroupPartialProduct {
  static constexpr u32 ACROSS = ceil_div(COLS, 32), TILES = ceil_div(ROWS, 64) * ACROSS, EACH = ceil_div(TILES, 2);
  u32 group;
  Floats<16> sums[EACH]{};

  // Both groups make the last of an odd number, which costs less than a branch.
  INLINE u32 tile(u32 t) const { return min(group * EACH + t, TILES - 1); }

  template <u32 CHUNK, class A, class B>
  INLINE void add(u32, A a, B b) {
    begin_products();
#pragma unroll
    for (u32 t = 0; t < EACH; t++) {
      const u32 row = tile(t) / ACROSS * 64, col = tile(t) % ACROSS * 32;
      const u32 to_next_slice = row + 32 < ROWS ? CHUNK * 64 / 16 : 0;
      const u32 left = to_next_slice << 16 | place_of(a.data + row * CHUNK), right = place_of(b.data + col * CHUNK);
#pragma unroll
      for (u32 line = 0; line < CHUNK; line += 16) wgmma<true>(sums[t], describe(left + 4 * line), describe(right + 4 * line), true);
    }
    commit_products();
  }

  template <class Stack>
  INLINE void store(Stack stack) {
#pragma unroll
    for (u32 t = 0; t < EACH; t++) {
      pin(sums[t]);
#pragma unroll
      for (u32 e = 0; e < 16; e += 2) {
        const u32 row = tile(t) / ACROSS * 64 + threadIdx.x % 128 / 32 * 16 + e % 4 * 4 + lane_line();
        const u32 col = tile(t) % ACROSS * 32 + e / 4 * 8 + 2 * lane_part();
        if (row < ROWS && col < COLS) stack.store(Spot<1, 2>{blockIdx.x * ROWS + row, col}, Floats<2>{sums[t][e], sums[t][e + 1]});
      }
    }
  }
};

#endif
