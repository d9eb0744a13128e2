// Wide products on Hopper. One warp has the copy engine stream both operands through a ring of stages
// in shared memory, and a group of four warps multiplies each 64 rows. A stage is two slices of each
// operand's lines, which `Tiled` stores just as `wgmma` reads them.

#if __CUDA_ARCH__ == 900

// True in one thread of the warp.
INLINE bool is_elected() {
  u32 elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
}

// Completes a round each time that all its threads have arrived, and all the bytes that they expect.
struct Barrier {
  u64 state;

  INLINE void start(u32 threads) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1; fence.mbarrier_init.release.cluster;"
                 ::"r"(shared_address(this)), "r"(threads) : "memory");
  }

  INLINE void arrive_expecting(u32 bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(this)), "r"(bytes) : "memory");
  }

  INLINE void arrive_in(u32 block_of_cluster) {
    asm volatile("{ .reg .b32 twin; mapa.shared::cluster.u32 twin, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [twin]; }"
                 ::"r"(shared_address(this)), "r"(block_of_cluster) : "memory");
  }

  INLINE void await(u32 round) {
    asm volatile("{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1; @!done bra again; }"
                 ::"r"(shared_address(this)), "r"(round % 2) : "memory");
  }

  // Starts a copy to this block, or to all the BLOCKS of its cluster. Its bytes arrive here.
  template <u32 BLOCKS>
  INLINE void fetch(void* to, const void* from, u32 bytes) {
#define COPY "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
#define OPERANDS ::"r"(shared_address(to)), "l"(from), "r"(bytes), "r"(shared_address(this)), "n"((1 << BLOCKS) - 1) : "memory"
    if (BLOCKS == 1) asm volatile(COPY " [%0], [%1], %2, [%3];" OPERANDS);
    else asm volatile(COPY ".multicast::cluster [%0], [%1], %2, [%3], %4;" OPERANDS);
  }
};

// BLOCKS blocks share out the HEIGHT by WIDTH tiles of a result. Those of a CLUSTER lie one above the
// other. While a block runs the program on one tile, its ring already fills for the next.
template <u32 HEIGHT, u32 WIDTH, u32 STAGES, u32 CLUSTER, u32 BLOCKS, class Left, class Right>
struct WideProduct {
  static constexpr u32 THREADS = 2 * HEIGHT, TURNS = ceil_div(Left::DEPTH, 2 * SLICE<Left>), EARLY = least(STAGES, TURNS);
  static constexpr u32 SLICE_BYTES = 64 * (HEIGHT + WIDTH), STAGE_BYTES = 2 * SLICE_BYTES;
  static constexpr u32 DOWN = ceil_div(Left::LINES, HEIGHT * CLUSTER) * CLUSTER, ACROSS = ceil_div(Right::LINES, WIDTH);
  using Accumulators = Floats<WIDTH / 2>;
  using Corner = Spot<HEIGHT, WIDTH>;

  Left left;
  Right right;
  bool right_is_early;
  u32 block, tiles, group = group_index();
  Barrier *full, *free;

  // `right_is_early` if the previous kernel does not write it, so that it can be asked for at once.
  INLINE WideProduct(u32 block, Left left, Right right, bool right_is_early)
      : left(left), right(right), right_is_early(right_is_early), block(block) {
    tiles = DOWN * ACROSS / BLOCKS + (block < DOWN * ACROSS % BLOCKS);
    __shared__ Barrier barriers[2 * STAGES];
    full = barriers, free = barriers + STAGES;
    if (threadIdx.x < STAGES) {
      full[threadIdx.x].start(1);
      free[threadIdx.x].start(THREADS / 32 * CLUSTER);
    }
    if (CLUSTER > 1) asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;" ::: "memory");
    __syncthreads();
    if (supplies()) {
#pragma unroll 1
      for (u32 turn = 0; turn < EARLY; turn++) {
        expect(turn, corner(0));
        if (right_is_early) request<WIDTH, CLUSTER>(turn, right, corner(0).col, turn, HEIGHT);
      }
    }
  }

  // The program's loads are in flight for AT_ONCE patches of each thread.
  template <u32 AT_ONCE, class Epilogue>
  INLINE void finish(Epilogue epilogue) {
    if (group == THREADS / 128) {
      // The groups that multiply get most of this one's registers.
      asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(THREADS == 128 ? 24 : 40));
      if (supplies()) supply();
    } else {
      asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
#pragma unroll 1
      for (u32 tile = 0; tile < tiles; tile++) make<AT_ONCE>(tile, epilogue);
    }
  }

  INLINE bool supplies() const { return threadIdx.x / 32 == THREADS / 32 && is_elected(); }
  static INLINE char* stage(u32 turn) { return shared + turn % STAGES * STAGE_BYTES; }

  // Tiles go down a band before they go across, so that those made at one time share their operands.
  INLINE Corner corner(u32 tile) const {
    constexpr u32 BAND = CLUSTER == 1 ? 1 : 16;
    const u32 index = tile * BLOCKS + block, top = index / (BAND * ACROSS) * BAND, within = index % (BAND * ACROSS);
    const u32 height = DOWN % BAND == 0 ? BAND : min(BAND, DOWN - top);
    return {(top + within % height) * HEIGHT, within / height * WIDTH};
  }

  // Lines past an operand's last are not copied. What stands in their place reaches only unused sums.
  template <u32 SPAN, class Operand>
  static INLINE u32 bytes_from(u32 line) {
    constexpr u32 LINES = ceil_div(Operand::LINES, 16) * 16;
    return 64 * (LINES % (SPAN * CLUSTER) == 0 ? SPAN : min(SPAN, LINES - min(line, LINES)));
  }

  INLINE void expect(u32 turn, Corner corner) {
    full[turn % STAGES].arrive_expecting(2 * (bytes_from<HEIGHT, Left>(corner.row) + bytes_from<WIDTH, Right>(corner.col)));
  }

  // The SHARERS that read the same lines each ask for a part of them, for all.
  template <u32 SPAN, u32 SHARERS, class Operand>
  INLINE void request(u32 turn, Operand operand, u32 line, u32 turn_of_tile, u32 lines_before) {
    const u32 bytes = bytes_from<SPAN, Operand>(line);
#pragma unroll
    for (u32 part = 0; part < 2 && bytes > 0; part += SHARERS) {
      const u32 slice = part + blockIdx.x % SHARERS;
      char* to = stage(turn) + slice * SLICE_BYTES + 64 * lines_before;
      full[turn % STAGES].template fetch<SHARERS>(to, operand.at(line, (2 * turn_of_tile + slice) * SLICE<Left>), bytes);
    }
  }

  INLINE void supply() {
#pragma unroll 1
    for (u32 tile = 0, turn = 0; tile < tiles; tile++) {
      const Corner at = corner(tile);
#pragma unroll 1
      for (u32 own = 0; own < TURNS; own++, turn++) {
        if (turn >= STAGES) free[turn % STAGES].await(turn / STAGES - 1);
        if (turn >= EARLY) expect(turn, at);
        request<HEIGHT, 1>(turn, left, at.row, own, 0);
        if (turn >= EARLY || !right_is_early) request<WIDTH, CLUSTER>(turn, right, at.col, own, HEIGHT);
      }
    }
  }

  // Says that this warp has read a stage, but only where that is awaited: the other block may be gone.
  INLINE void release(u32 turn) {
    if (turn + STAGES < tiles * TURNS && threadIdx.x % 32 < CLUSTER) free[turn % STAGES].arrive_in(threadIdx.x % 32);
  }

  // Starts on the product of the left operand in one stage and the right operand in another.
  INLINE void start_products(Accumulators& sums, const char* of_left, const char* of_right, bool adds) {
    const u32 a = place_of(of_left + group * 64 * 64), b = place_of(of_right + HEIGHT * 64);
    begin_products();
#pragma unroll
    for (u32 half = 0; half < 4; half++) {
      const u32 offset = (half / 2 * SLICE_BYTES + half % 2 * 32) / 16;
      wgmma<false>(sums, describe(a + offset), describe(b + offset), adds || half > 0);
    }
    commit_products();
  }

  // f32 as `products.cuh` makes it. Tensor cores read only a number's high part, and the low parts go
  // to a stage after the ring's last.
  INLINE void add_in_three_parts(Accumulators& sums, const char* high) {
    char* low = shared + STAGES * STAGE_BYTES;
    meet<THREADS>(1);  // Other warps may still be reading the last turn's.
#pragma unroll
    for (u32 at = 0; at < STAGE_BYTES; at += 16 * THREADS) {
      const uint4 x = reinterpret_cast<const uint4*>(high + at)[threadIdx.x];
      reinterpret_cast<uint4*>(low + at)[threadIdx.x] = {low_part(x.x), low_part(x.y), low_part(x.z), low_part(x.w)};
    }
    publish_stores();
    meet<THREADS>(1);
    Accumulators part;
    start_products(part, low, high, false);
    start_products(part, high, low, true);
    start_products(part, high, high, true);
    await_products<0>();
    pin(part);
#pragma unroll
    for (u32 e = 0; e < WIDTH / 2; e++) sums[e] += part[e];
  }

  INLINE Accumulators multiply(u32 first_turn) {
    Accumulators sums{};
#pragma unroll 1
    for (u32 turn = first_turn; turn < first_turn + TURNS; turn++) {
      full[turn % STAGES].await(turn / STAGES);
      if constexpr (IS_F32<typename Left::Type>) {
        add_in_three_parts(sums, stage(turn));
        release(turn);
      } else {
        start_products(sums, stage(turn), stage(turn), true);
        await_products<1>();
        if (turn > first_turn) release(turn - 1);
      }
    }
    await_products<0>();
    if (!IS_F32<typename Left::Type>) release(first_turn + TURNS - 1);
    pin(sums);
    return sums;
  }

  // The sums move down after each round, so that the program can be a loop and not one copy for each register.
  template <u32 AT_ONCE, class Epilogue>
  INLINE void make(u32 tile, Epilogue epilogue) {
    const Corner at = corner(tile);
    if constexpr (32 * AT_ONCE == WIDTH) {
      const auto finish = start_patches<AT_ONCE>(at.row, at.col, epilogue);
      finish(multiply(tile * TURNS).at);
    } else {
      Accumulators sums = multiply(tile * TURNS);
#pragma unroll 1
      for (u32 col = at.col; col < at.col + WIDTH; col += 32 * AT_ONCE) {
        start_patches<AT_ONCE>(at.row, col, epilogue)(sums.at);
#pragma unroll
        for (u32 e = 0; e < WIDTH / 2 - 16 * AT_ONCE; e++) sums[e] = sums[e + 16 * AT_ONCE];
      }
    }
  }

  // A warp takes 16 rows by 32 columns at a time, so that it fills whole sectors whichever way it stores them.
  template <u32 COUNT, class Epilogue>
  static INLINE auto start_patches(u32 row, u32 col, Epilogue epilogue) {
    if constexpr (COUNT == 0) {
      return [](const float*) {};
    } else {
      const Spot<4, 4> spot{row + threadIdx.x / 8 * 4, col + threadIdx.x % 8 * 4};
      const bool inside = (Left::LINES % (HEIGHT * CLUSTER) == 0 || spot.row < Left::LINES) &&
                          (Right::LINES % WIDTH == 0 || spot.col < Right::LINES);
      const auto first = epilogue(inside ? spot : Spot<4, 4>{0, 0});
      const auto rest = start_patches<COUNT - 1>(row, col + 32, epilogue);
      return [=](const float* sums) {
        const auto patch = square(sums);
        if (inside) first(patch);
        rest(sums + 16);
      };
    }
  }

  // A thread has two rows of two patches, and trades those of one with the thread that has the other two.
  static INLINE Floats<16> square(const float* sums) {
    const bool is_lower = lane_line() % 2;
    Floats<16> patch;
#pragma unroll
    for (u32 e = 0; e < 8; e++) {
      const u32 at = e / 4 * 2 + e % 2 * 4 + e % 4 / 2;
      const float given = __shfl_xor_sync(~0u, is_lower ? sums[at] : sums[at + 8], 4);
      patch[e] = is_lower ? given : sums[at];
      patch[e + 8] = is_lower ? sums[at + 8] : given;
    }
    return patch;
  }
};

#endif
