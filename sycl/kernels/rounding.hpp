// Rounds runs of 32 values to bytes with a scale. Eight neighbouring lanes hold a run, four values each.
#pragma once
#include "maths.hpp"

struct Rounded {
  uint32_t word;
  float scale;
};

DEVICE Rounded round_run(Float4 v) {
  // Compared as integers, a NaN is the largest magnitude. It then spreads through the scale.
  uint32_t top = 0;
  UNROLL for (int j = 0; j < 4; j++) top = most(top, to_bits(magnitude(v[j])));
  UNROLL for (int mask = 1; mask < 8; mask *= 2) top = most(top, lane_xor(top, mask));
  const float scale = from_bits(top) / 127, factor = scale > 1e-36f ? 1 / scale : 0;
  // Adding 1.5 * 2^23 leaves the nearest integer in the low bits.
  uint32_t word = 0;
  UNROLL for (int j = 0; j < 4; j++) word |= (to_bits(v[j] * factor + 12582912.f) & 255) << 8 * j;
  return {word, scale};
}

// Rows on their way to products, in one form or both. A null pointer leaves its form out.
struct Forms {
  Float4 *floats;
  Quad *bytes;     // for each row, the low quads of its runs, then their high quads
  Float2 *scales;  // for each run, its scale and the sum of its rounded values
  int runs;

  // The whole team must call these, with `wanted` false where there is nothing to store. v is values 4i to 4i+3.
  DEVICE void store_bytes(int row, int i, Float4 v, bool wanted) const {
    const Rounded r = round_run(v);
    const float sum = span_sum<8>(dot4(r.word, 0x01010101, 0));
    const uint32_t next = lane_xor(r.word, 1);
    const Quad quad = {r.word, next, lane_xor(r.word, 2), lane_xor(next, 2)};
    if (wanted && i % 4 == 0) bytes[(2 * row + i / 4 % 2) * runs + i / 8] = quad;
    if (wanted && i % 8 == 0) scales[row * runs + i / 8] = Float2{r.scale, r.scale * sum};
  }
  DEVICE void store(int row, int i, Float4 v, bool wanted) const {
    if (floats && wanted) floats[8 * runs * row + i] = v;
    if (bytes) store_bytes(row, i, v, wanted);
  }
};
