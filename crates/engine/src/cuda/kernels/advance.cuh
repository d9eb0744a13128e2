// Ends a graph: moves the cursor past its steps.
extern "C" __global__ void advance(char*, Cursor* cursor, u32 steps) { cursor->steps_done += steps; }
