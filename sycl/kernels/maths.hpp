// Small maths that several kernels share.
#pragma once
#include "dialect.hpp"

using Quad = Vector<uint32_t, 4>;  // 16 bytes, the widest load
using Duo = Vector<uint32_t, 2>;
using Float4 = Vector<float, 4>;
using Float2 = Vector<float, 2>;

constexpr float log2e = 1.44269504f;

// compute.MaxWindow and compute.RecentCells.
constexpr int most_tokens = 8, recent_cells = 32;

DEVICE int in_ring(int cell) { return cell & (recent_cells - 1); }

// A number for each thread of the group that is sure to count along the lanes.
DEVICE int member() { return team() * lanes + lane(); }

template <class Value> DEVICE Float4 four(Value value) { return Float4{value(0), value(1), value(2), value(3)}; }

DEVICE uint32_t most(uint32_t a, uint32_t b) { return a > b ? a : b; }
DEVICE int least(int a, int b) { return a < b ? a : b; }
DEVICE constexpr int pieces(int n, int size) { return unsigned(n + size - 1) / unsigned(size); }
DEVICE float magnitude(float v) { return from_bits(to_bits(v) & 0x7fffffff); }
DEVICE float exponential(float v) { return two_to(v * log2e); }
// The bound keeps infinity from `inverse`, and lets a NaN through.
DEVICE float sigmoid(float v) { return inverse(1 + exponential(v < -80 ? 80 : -v)); }
DEVICE float silu(float v) { return v * sigmoid(v); }

struct Float8 {
  float at[8];
  DEVICE Float4 low() const { return Float4{at[0], at[1], at[2], at[3]}; }
  DEVICE Float4 high() const { return Float4{at[4], at[5], at[6], at[7]}; }
};

DEVICE Float8 from_halves(Quad halves) {
  Float8 out;
  UNROLL for (int i = 0; i < 8; i++) out.at[i] = from_half(halves[i / 2] >> 16 * (i % 2));
  return out;
}

DEVICE Float8 join(Float4 a, Float4 b) { return {{a[0], a[1], a[2], a[3], b[0], b[1], b[2], b[3]}}; }

DEVICE float dot(const Float8 &a, const Float8 &b) {
  float sum = a.at[0] * b.at[0];
  UNROLL for (int i = 1; i < 8; i++) sum += a.at[i] * b.at[i];
  return sum;
}

// Sums each of n values over every `span` neighbouring lanes. Lane l gets the sum of v[l % n].
// Lanes trade halves of their values, so this takes about n shuffles instead of n log(span).
template <int span, int n, int mask = 1> DEVICE float fold(const float (&v)[n]) {
  if constexpr (n == 1) {
    float sum = v[0];
    UNROLL for (int m = mask; m < span; m *= 2) sum += lane_xor(sum, m);
    return sum;
  } else {
    const bool odd = lane() & mask;
    float kept[n / 2];
    UNROLL for (int i = 0; i < n / 2; i++) {
      const float a = v[2 * i], b = v[2 * i + 1];
      kept[i] = (odd ? b : a) + lane_xor(odd ? a : b, mask);
    }
    return fold<span, n / 2, 2 * mask>(kept);
  }
}

template <int span> DEVICE float span_sum(float v) {
  const float one[1] = {v};
  return fold<span>(one);
}
