// The heads other than products.
//
// A head is handed an epilogue in two halves. `epilogue(spot)` issues the loads that the program
// needs and returns a function, which takes the head's patch, computes and stores. The head does its
// own work between the two, while those loads are in flight.

// THREADS threads that share the rows `first_row` to `first_row + SPAN` of a ROWS by COLS result.
template <u32 ROWS_, u32 COLS_, u32 SPAN_, u32 THREADS_>
struct Team {
  static constexpr u32 ROWS = ROWS_, COLS = COLS_, SPAN = SPAN_, THREADS = THREADS_;
  u32 thread, first_row;

  static INLINE bool has_row(u32 row) { return ROWS % SPAN == 0 || row < ROWS; }
};

// Deals out a team's patches, in rounds.
template <class Team, u32 H, u32 W>
struct Walk {
  static constexpr u32 ACROSS = ceil_div(Team::COLS, W), PATCHES = ACROSS * ceil_div(Team::SPAN, H);
  static constexpr u32 ROUNDS = ceil_div(PATCHES, Team::THREADS);
  // Square patches are stored both ways, so neighbouring threads go down a little before they go across.
  static constexpr u32 DOWN = H == 1 || W == 1 ? 1 : Team::SPAN % (4 * H) == 0 ? 4 : Team::SPAN % (2 * H) == 0 ? 2 : 1;

  template <class Visit>
  static INLINE void round(Team team, u32 round, Visit visit) {
    const u32 patch = round * Team::THREADS + team.thread;
    const Spot<H, W> spot{team.first_row + (patch / (ACROSS * DOWN) * DOWN + patch % DOWN) * H, patch / DOWN % ACROSS * W};
    if (patch < PATCHES && team.has_row(spot.row)) visit(spot);
  }
};

template <u32 H, u32 W, class Team, class Epilogue>
INLINE void map(Team team, Epilogue epilogue) {
  using Patches = Walk<Team, H, W>;
#pragma unroll 1
  for (u32 round = 0; round < Patches::ROUNDS; round++) {
    Patches::round(team, round, [&](auto spot) { epilogue(spot)(Floats<H * W>{}); });
  }
}

// A head that is a function of the element's row-major position.
template <u32 H, u32 W, class Team, class Element, class Epilogue>
INLINE void map_positions(Team team, Element element, Epilogue epilogue) {
  map<H, W>(team, [&](auto spot) {
    Floats<H * W> patch;
#pragma unroll
    for (u32 e = 0; e < H * W; e++) {
      const bool inside = (Team::ROWS % H == 0 || spot.row_of(e) < Team::ROWS) && spot.col_of(e) < Team::COLS;
      patch[e] = inside ? element(spot.row_of(e) * Team::COLS + spot.col_of(e)) : 0.f;
    }
    return [=](auto) { epilogue(spot)(patch); };
  });
}

// A team's rows of an input. The first are loaded at once, and can be before the previous kernel ends.
template <class Team, u32 H, u32 W>
struct Feed {
  using Patches = Walk<Team, H, W>;
  static constexpr u32 EARLY = least(Patches::ROUNDS, 16 / (H * W));

  Team team;
  const Step& step;
  Cursor::Tensor input;
  Floats<H * W> early[EARLY];

  struct Sources { u32 rows[H]; };

  // Moves on by so many rows, and starts to load there.
  INLINE void advance(u32 rows) {
    team.first_row += rows;
    // All the row numbers are asked for before the first is needed.
    Sources sources[EARLY];
#pragma unroll
    for (u32 round = 0; round < EARLY; round++) {
      Patches::round(team, round, [&](auto spot) { sources[round] = locate(spot); });
    }
#pragma unroll
    for (u32 round = 0; round < EARLY; round++) {
      Patches::round(team, round, [&](auto spot) { early[round] = gather(spot, sources[round]); });
    }
  }

  template <class Epilogue>
  INLINE void finish(Epilogue epilogue) const {
#pragma unroll
    for (u32 round = 0; round < EARLY; round++) {
      Patches::round(team, round, [&](auto spot) { epilogue(spot)(early[round]); });
    }
#pragma unroll 1
    for (u32 round = EARLY; round < Patches::ROUNDS; round++) {
      Patches::round(team, round, [&](auto spot) { epilogue(spot)(gather(spot, locate(spot))); });
    }
  }

  INLINE Sources locate(Spot<H, W> spot) const {
    Sources sources;
#pragma unroll
    for (u32 h = 0; h < H; h++) sources.rows[h] = step.data_row(spot.row + h);
    return sources;
  }

  INLINE Floats<H * W> gather(Spot<H, W> spot, Sources sources) const {
    const auto start = [&](u32 h) { return u64(sources.rows[h]) * Team::COLS; };
    Floats<H * W> patch;
    if constexpr (W == 4 && Team::COLS % 4 == 0) {
      if (input.element == F32 && u64(input.data) % 16 == 0) {
#pragma unroll
        for (u32 h = 0; h < H; h++) {
          // Past the L1 cache, which the weights need.
          const float4 x = __ldcg(reinterpret_cast<const float4*>(static_cast<const float*>(input.data) + start(h) + spot.col));
          patch[4 * h] = x.x, patch[4 * h + 1] = x.y, patch[4 * h + 2] = x.z, patch[4 * h + 3] = x.w;
        }
        return patch;
      }
    }
    const auto fill = [&](const auto* data) {
#pragma unroll
      for (u32 e = 0; e < H * W; e++) patch[e] = __ldg(data + start(e / W) + min(spot.col_of(e), Team::COLS - 1));
    };
    if (input.element == F32) fill(static_cast<const float*>(input.data));
    else if (input.element == U8) fill(static_cast<const unsigned char*>(input.data));
    else fill(static_cast<const u32*>(input.data));
    return patch;
  }
};

template <u32 H, u32 W, class Team>
INLINE Feed<Team, H, W> feed(Team team, const Step& step, u32 tensor) {
  Feed<Team, H, W> feed{team, step, step.cursor->tensors[tensor]};
  feed.advance(0);
  return feed;
}

struct Sum {
  static INLINE float identity() { return 0.f; }
  static INLINE float combine(float a, float b) { return a + b; }
};

struct Max {
  static INLINE float identity() { return __uint_as_float(0xff800000); }
  static INLINE float combine(float a, float b) { return fmaxf(a, b); }
};

// Combines the lanes whose numbers differ only in the bits from LOW up to HIGH.
template <class How, u32 LOW, u32 HIGH>
INLINE float across_lanes(float x) {
#pragma unroll
  for (u32 bit = LOW; bit < HIGH; bit *= 2) x = How::combine(x, __shfl_xor_sync(~0u, x, bit));
  return x;
}

// LANES neighbouring threads take each segment of each row.
template <class How, u32 LANES, class Team, class Source, class Epilogue>
INLINE void row_reduce(Team team, Source source, Epilogue epilogue) {
  constexpr u32 RESULTS = Team::SPAN * Team::COLS, RUN = Source::COLS >= 1024 ? 4 : 1;
  const u32 lane = team.thread % LANES;
#pragma unroll 1
  for (u32 start = 0; start < RESULTS; start += Team::THREADS / LANES) {
    const u32 index = start + team.thread / LANES;
    const bool inside = index < RESULTS && team.has_row(team.first_row + index / Team::COLS);
    if (!__any_sync(~0u, inside)) return;
    const Spot<1, 1> spot{team.first_row + (inside ? index / Team::COLS : 0), index % Team::COLS};
    const auto finish = epilogue(spot);
    float total = How::identity();
#pragma unroll 8
    for (u32 offset = 0; offset < least(Source::COLS, SEGMENT); offset += LANES * RUN) {
      const u32 col = spot.col * SEGMENT + offset + lane * RUN;
      // A load that does not depend on a branch can be in flight beside the next.
      const auto terms = source.load(Spot<1, RUN>{spot.row, col < Source::COLS ? col : 0});
#pragma unroll
      for (u32 e = 0; e < RUN; e++) total = col + e < Source::COLS ? How::combine(total, terms[e]) : total;
    }
    total = across_lanes<How, 1, LANES>(total);
    if (inside && lane == 0) finish(Floats<1>{total});
  }
}

// A block takes WIDTH columns of one row of the result, and its threads share out the terms.
template <u32 ROWS, u32 WIDTH, u32 THREADS, class Source, class Epilogue>
INLINE void column_sum(u32 block, Source source, Epilogue epilogue) {
  constexpr u32 ACROSS = ceil_div(Source::COLS, WIDTH), SLICES = THREADS / WIDTH;
  __shared__ float of_warp[THREADS / 32][WIDTH];
  const u32 row = block / ACROSS, col = block % ACROSS * WIDTH + threadIdx.x % WIDTH;
  const bool inside = col < Source::COLS;
  const auto finish = epilogue(Spot<1, 1>{row, inside ? col : 0});
  float total = 0.f;
#pragma unroll 16
  for (u32 start = 0; start < Source::ROWS; start += SLICES * ROWS) {
    const u32 term = start + threadIdx.x / WIDTH * ROWS + row;
    if (inside && term < Source::ROWS) total += source(term, col);
  }
  total = across_lanes<Sum, WIDTH, 32>(total);
  if (threadIdx.x % 32 < WIDTH) of_warp[threadIdx.x / 32][threadIdx.x % 32] = total;
  __syncthreads();
  if (threadIdx.x >= WIDTH || !inside) return;
#pragma unroll
  for (u32 warp = 1; warp < THREADS / 32; warp++) total += of_warp[warp][threadIdx.x];
  finish(Floats<1>{total});
}

// One thread's reduction. A long one is made of short ones, since an f32 total drifts.
template <class How, u32 TERMS, class Term>
INLINE float fold(Term term) {
  if constexpr (TERMS == 1) return term(0);
  float total = How::identity();
  for (u32 start = 0; start < TERMS; start += 1024) {
    float part = How::identity();
#pragma unroll 4
    for (u32 index = start; index < min(start + 1024, TERMS); index++) part = How::combine(part, term(index));
    total = How::combine(total, part);
  }
  return total;
}

// Keeps NaN, as `fmaxf` would not.
INLINE float relu(float x) {
  asm("max.NaN.f32 %0, %0, 0f00000000;" : "+f"(x));
  return x;
}

INLINE float not_a_number() { return __uint_as_float(0x7fc00000); }
INLINE bool is_index(float x, u32 count) { return u32(x) < count && float(u32(x)) == x; }

template <u32 WIDTH, class Table, class Indices>
INLINE float lookup(Table table, Indices indices, u32 position) {
  const float index = indices[position / WIDTH];
  const bool found = is_index(index, Table::ROWS * Table::COLS / WIDTH);
  const float element = table[(found ? u32(index) : 0) * WIDTH + position % WIDTH];
  return found ? element : not_a_number();
}

// A warp takes WIDTH columns of a row, and its lanes share out the indices. The order of each sum
// is fixed, which atomic adds would not give.
template <u32 WIDTH, class Team, class Entries, class Indices, class Epilogue>
INLINE void scatter(Team team, Entries entries, Indices indices, Epilogue epilogue) {
  constexpr u32 ACROSS = ceil_div(Team::COLS, WIDTH), TERMS = Indices::ROWS * Indices::COLS, AHEAD = 8;
  const u32 lane = team.thread % 32;
  for (u32 task = team.thread / 32; task < Team::ROWS * ACROSS; task += Team::THREADS / 32) {
    const u32 row = task / ACROSS, first_col = task % ACROSS * WIDTH;
    const bool inside = lane < WIDTH && first_col + lane < Team::COLS;
    const auto finish = epilogue(Spot<1, 1>{row, first_col + (inside ? lane : 0)});
    Floats<WIDTH> totals{};
    bool found = false;
    for (u32 start = lane; start < TERMS; start += 32 * AHEAD) {
      u32 matches = 0;
#pragma unroll
      for (u32 turn = 0; turn < AHEAD; turn++) {
        if (start + 32 * turn < TERMS) matches |= u32(indices[start + 32 * turn] == float(row)) << turn;
      }
      for (; matches; matches &= matches - 1) {
        const u32 first = (start + 32 * (__ffs(matches) - 1)) * Team::COLS + first_col;
#pragma unroll
        for (u32 w = 0; w < WIDTH; w++) totals[w] += first_col + w < Team::COLS ? entries[first + w] : 0.f;
        found = true;
      }
    }
    float own = 0.f;
    if (__any_sync(~0u, found)) {
#pragma unroll
      for (u32 w = 0; w < WIDTH; w++) {
        const float total = across_lanes<Sum, 1, 32>(totals[w]);
        if (lane == w) own = total;
      }
    }
    if (inside) finish(Floats<1>{own});
  }
}
