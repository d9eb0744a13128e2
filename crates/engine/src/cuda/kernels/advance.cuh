// Ends a graph: moves each member's cursor past its steps.
extern "C" __global__ void advance(char*, Cursor* cursor, u32 steps) { cursor[blockIdx.y].steps_done += steps; }
