// Turns weights of every type into float16.
#pragma once
#include "matrix_sums.hpp"
#include "types.hpp"

DEVICE Halves halves_of(const Run &run, bool two_scales) {
  const float high = two_scales ? run.extra : run.scale, offset = two_scales ? 0 : run.extra;
  const uint32_t scales[2] = {half_pair(run.scale, run.scale), half_pair(high, high)}, offsets = half_pair(offset, offset);
  Halves out;
  UNROLL for (int j = 0; j < 4; j++) {
    const Quad &bytes = j < 2 ? run.low : run.high;
    const auto pair = [&](int i) INLINED { return scaled_pair(bytes[j % 2 * 2 + i / 2], i % 2, scales[j / 2], offsets); };
    out.at[j] = Quad{pair(0), pair(1), pair(2), pair(3)};
  }
  return out;
}

DEVICE uint32_t halves_of_brain_floats(uint32_t pair) { return half_pair(from_bits(pair << 16), from_bits(pair & 0xffff0000)); }

// Eight weights of a row of floats, from number 8 * (first + further) on, or zeros past its end. With `rest`, it is
// what their rounding leaves over.
template <class Type> DEVICE Quad eight_halves(Row row, int first, int further, bool rest) {
  constexpr int quads = Type::bytes_per_256 / 512;
  Quad loaded[quads] = {};
  UNROLL for (int i = 0; i < quads; i++) {
    if (first + further < 4 * row.runs) loaded[i] = (row.plane<Quad>(0) + quads * first)[quads * further + i];
  }
  // The matrix units want rows interleaved. Without a step that writes new registers, the compiler keeps every
  // type's weights in the order of F16's loads, and moves them for each use.
  const uint32_t zero = sharers > 1 ? row.runs >> 31 : 0;
  const auto pair = [&](int j) INLINED {
    if constexpr (Type::id == F16::id) {
      return loaded[0][j] ^ zero;
    } else if constexpr (Type::id == BF16::id) {
      return halves_of_brain_floats(loaded[0][j]);
    } else {
      const float a = from_bits(loaded[j / 2][j % 2 * 2]), b = from_bits(loaded[j / 2][j % 2 * 2 + 1]);
      const uint32_t rounded = half_pair(a, b);
      return rest ? half_pair(a - from_half(rounded), b - from_half(rounded >> 16)) : rounded;
    }
  };
  return Quad{pair(0), pair(1), pair(2), pair(3)};
}
