// What a kernel knows of its step, and how it waits for the kernel before it.

#define INLINE __device__ __forceinline__

using u32 = unsigned;
using u64 = unsigned long long;

INLINE constexpr u32 ceil_div(u32 a, u32 b) { return (a + b - 1) / b; }
INLINE constexpr u32 least(u32 a, u32 b) { return a < b ? a : b; }
INLINE constexpr u32 power_of_two_above(u32 x) { return x <= 1 ? 1 : 2 * power_of_two_above(ceil_div(x, 2)); }

template <u32 N>
struct Constant { static constexpr u32 VALUE = N; };

enum Element : u64 { F32, U8, U32 };

// All that differs between a member's runs and between replays of a graph. `runner.rs` writes it.
struct Cursor {
  u64 seed, first_step, steps_done, rows;
  const u32* order;
  struct Tensor {
    void* data;
    Element element;
  } tensors[TENSORS];  // The inputs, and then the outputs.

  // Members with fewer rows than others sit out the last steps.
  INLINE bool has_ended(u32 ahead) const { return (steps_done + ahead) * WHOLE_BATCH >= rows; }
};

struct Key {
  u64 bits;

  // The twin of `Key::uniform` in `random.rs`.
  INLINE float uniform(u32 position) const {
    u32 x = position + u32(bits);
    x = (x ^ (x >> 16)) * 0x7feb352du + u32(bits >> 32);
    x = (x ^ (x >> 15)) * 0x846ca68bu;
    return float((x ^ (x >> 16)) >> 8) * 0x1p-24f;
  }
};

struct Step {
  const Cursor* cursor;
  u64 in_run, number;
  u32 live_rows;

  // `ahead` counts the steps before this one in its graph.
  INLINE Step(const Cursor* cursor, u32 ahead) : cursor(cursor) {
    in_run = cursor->steps_done + ahead;
    number = cursor->first_step + in_run;
    live_rows = min(u64(WHOLE_BATCH), cursor->rows - in_run * WHOLE_BATCH);
  }

  // A short batch repeats its last row, so that the rows without data stay harmless.
  INLINE u32 data_row(u32 row) const {
    return cursor->order[in_run * WHOLE_BATCH + min(FIRST_ROW + row, live_rows - 1)];
  }

  INLINE Key key(u32 stream) const { return {scramble(scramble(scramble(cursor->seed) ^ number) ^ stream)}; }

  static INLINE u64 scramble(u64 x) {
    x += 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }
};

// With dependent launch a kernel starts while the one before it runs, and until this call may read
// only the cursor, the data and what no kernel writes. The next kernel is let in after the wait,
// so that no more than two overlap.
INLINE void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;\n griddepcontrol.launch_dependents;" ::: "memory");
#endif
}
