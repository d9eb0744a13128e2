// The kernels of `probe.rs`. All take the same arguments, and ROUND_0 and ROUND_1 are its branches.

#define PROBE(name) extern "C" __global__ void name(const float* values, unsigned count, const int* rounds, float* answer)

__device__ unsigned thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

PROBE(add_first) { *answer += *values; }

PROBE(serial_sum) {
  float sum = 0.f;
  for (unsigned at = 0; at < count; at++) sum += values[at];
  *answer = sum;
}

PROBE(serial_argmax) {
  unsigned best = 0;
  float largest = values[0];
  for (unsigned at = 1; at < count; at++) {
    if (values[at] > largest) best = at, largest = values[at];
  }
  *answer = best;
}

// A warp issues in order, so without unrolling each thread has one 16-byte load in flight.
PROBE(read_in_turn) {
  float sum = thread() < count % 4 ? values[count - 1 - thread()] : 0.f;
#pragma unroll 1
  for (unsigned at = thread(); at < count / 4; at += gridDim.x * blockDim.x) {
    const float4 x = reinterpret_cast<const float4*>(values)[at];
    sum += (x.x + x.y) + (x.z + x.w);
  }
  answer[thread()] = sum;
}

PROBE(branches) {
  if (thread() >= count) return;
  const int own = rounds[thread()];
  float x = values[thread()];
  if (own > 0) {
#pragma unroll 8
    for (int round = 0; round < own; round++) x = ROUND_0;
  } else {
#pragma unroll 8
    for (int round = 0; round < -own; round++) x = ROUND_1;
  }
  answer[thread()] = x;
}
