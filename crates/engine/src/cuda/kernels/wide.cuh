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

// A block's HEIGHT by WIDTH tile of the result. The blocks of a CLUSTER lie one above the other.
template <u32 HEIGHT, u32 WIDTH, u32 STAGES, u32 CLUSTER, class Left, class Right>
struct WideProduct {
  static constexpr u32 THREADS = 2 * HEIGHT, TURNS = ceil_div(Left::DEPTH, 2 * SLICE<Left>);
  static constexpr u32 SLICE_BYTES = 64 * (HEIGHT + WIDTH), STAGE_BYTES = 2 * SLICE_BYTES;
  using Accumulators = Floats<WIDTH / 2>;

  Left left;
  Right right;
  bool right_is_early;
  u32 row, col, group = group_index();
  Barrier *full, *free;

  // `right_is_early` if the previous kernel does not write it, so that it can be asked for at once.
  INLINE WideProduct(u32 block, Left left, Right right, bool right_is_early)
      : left(left), right(right), right_is_early(right_is_early) {
    constexpr u32 ACROSS = ceil_div(Right::LINES, WIDTH);
    row = (block / CLUSTER / ACROSS * CLUSTER + block % CLUSTER) * HEIGHT;
    col = block / CLUSTER % ACROSS * WIDTH;
    __shared__ Barrier barriers[2 * STAGES];
    full = barriers, free = barriers + STAGES;
    if (threadIdx.x < STAGES) {
      full[threadIdx.x].start(1);
      free[threadIdx.x].start(THREADS / 32 * CLUSTER);
    }
    if (CLUSTER > 1) asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;" ::: "memory");
    __syncthreads();
    if (supplies() && is_elected()) {
#pragma unroll 1
      for (u32 turn = 0; turn < least(STAGES, TURNS); turn++) {
        expect(turn);
        if (right_is_early) request<WIDTH, CLUSTER>(turn, right, col, HEIGHT);
      }
    }
  }

  template <class Epilogue>
  INLINE void finish(Epilogue epilogue) {
    if (supplies()) {
      if (is_elected()) supply();
      return;
    }
    constexpr u32 ROUNDS = WIDTH / 32;
    if (ROUNDS > 2) multiply();
#pragma unroll 1
    for (u32 round = 0; round < ROUNDS; round += 2) {
      const auto first = start_patch(round, epilogue), second = start_patch(round + 1, epilogue);
      // A small tile leaves registers for all of its program's loads to be in flight meanwhile.
      if (ROUNDS == 2) multiply();
      first();
      second();
    }
  }

  INLINE bool supplies() const { return group == THREADS / 128; }
  static INLINE char* stage(u32 turn) { return shared + turn % STAGES * STAGE_BYTES; }

  // Lines past an operand's last are not copied. What stands in their place reaches only unused sums.
  template <u32 SPAN, class Operand>
  static INLINE u32 bytes_from(u32 line) {
    constexpr u32 LINES = ceil_div(Operand::LINES, 16) * 16;
    return 64 * (LINES % (SPAN * CLUSTER) == 0 ? SPAN : min(SPAN, LINES - min(line, LINES)));
  }

  INLINE void expect(u32 turn) {
    full[turn % STAGES].arrive_expecting(2 * (bytes_from<HEIGHT, Left>(row) + bytes_from<WIDTH, Right>(col)));
  }

  // The BLOCKS that read the same lines each ask for a part of them, for all.
  template <u32 SPAN, u32 BLOCKS, class Operand>
  INLINE void request(u32 turn, Operand operand, u32 line, u32 lines_before) {
    const u32 bytes = bytes_from<SPAN, Operand>(line);
#pragma unroll
    for (u32 part = 0; part < 2 && bytes > 0; part += BLOCKS) {
      const u32 slice = part + blockIdx.x % BLOCKS;
      char* to = stage(turn) + slice * SLICE_BYTES + 64 * lines_before;
      full[turn % STAGES].template fetch<BLOCKS>(to, operand.at(line, (2 * turn + slice) * SLICE<Left>), bytes);
    }
  }

  INLINE void supply() {
#pragma unroll 1
    for (u32 turn = 0; turn < TURNS; turn++) {
      if (turn >= STAGES) {
        free[turn % STAGES].await(turn / STAGES - 1);
        expect(turn);
      }
      request<HEIGHT, 1>(turn, left, row, 0);
      if (turn >= STAGES || !right_is_early) request<WIDTH, CLUSTER>(turn, right, col, HEIGHT);
    }
  }

  // Says that this warp has read a stage, but only where that is awaited: the other block may be gone.
  INLINE void release(u32 turn) {
    if (turn + STAGES < TURNS && threadIdx.x % 32 < CLUSTER) free[turn % STAGES].arrive_in(threadIdx.x % 32);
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

  // The finished tile takes the ring's place, so that the program can be a loop and not one copy for
  // each register. A warp keeps to its own 16 rows, and rows two apart fall in different banks.
  static INLINE float* result(u32 row, u32 col) {
    static_assert(HEIGHT * (WIDTH + 8) * sizeof(float) <= STAGES * STAGE_BYTES);
    return reinterpret_cast<float*>(shared) + (threadIdx.x / 32 * 16 + row) * (WIDTH + 8) + col;
  }

  INLINE void multiply() {
    Accumulators sums{};
#pragma unroll 1
    for (u32 turn = 0; turn < TURNS; turn++) {
      full[turn % STAGES].await(turn / STAGES);
      if constexpr (IS_F32<typename Left::Type>) {
        add_in_three_parts(sums, stage(turn));
        release(turn);
      } else {
        start_products(sums, stage(turn), stage(turn), true);
        await_products<1>();
        if (turn > 0) release(turn - 1);
      }
    }
    await_products<0>();
    pin(sums);
    meet<THREADS>(1);
#pragma unroll
    for (u32 part = 0; part < WIDTH / 8; part++) {
      const float* x = sums.at + part / 2 * 8 + part % 2 * 2;
      write(result(Tile<16>::a_offset() + part % 2, part / 2 * 16 + Tile<16>::b_offset()), Floats<4>{x[0], x[4], x[1], x[5]});
    }
    __syncwarp();
  }

  // A warp takes 16 rows by 32 columns, so that it fills whole sectors whichever way it stores them.
  template <class Epilogue>
  INLINE auto start_patch(u32 round, Epilogue epilogue) const {
    const u32 down = threadIdx.x % 32 / 8 * 4, across = round * 32 + threadIdx.x % 8 * 4;
    const Spot<4, 4> spot{row + threadIdx.x / 32 * 16 + down, col + across};
    const bool inside = (Left::LINES % (HEIGHT * CLUSTER) == 0 || spot.row < Left::LINES) &&
                        (Right::LINES % WIDTH == 0 || spot.col < Right::LINES);
    const auto finish = epilogue(inside ? spot : Spot<4, 4>{0, 0});
    return [=] {
      Floats<16> patch;
#pragma unroll
      for (u32 e = 0; e < 16; e++) patch[e] = read<4>(result(down + e / 4, across))[e % 4];
      if (inside) finish(patch);
    };
  }
};

#endif
