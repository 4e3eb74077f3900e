// The weight types whose codes are evenly spaced.
#pragma once
#include "layout.hpp"

// Word w of a run that has four bits in `nibbles` and a fifth in `tops`.
DEVICE uint32_t five_bits(Quad nibbles, uint32_t tops, int w) {
  return (nibbles[w % 4] >> 4 * (w / 4) & 0x0f0f0f0f) | (moved(tops, w, 4) & 0x10101010);
}

struct Q8_0 {
  static constexpr int id = 8, block_runs = 1, bytes_per_256 = 8 * 34;
  static DEVICE void arrange(Row row, int i, Block b) {
    row.plane<Quad>(0)[i] = b.quad(2);
    row.plane<Quad>(16)[i] = b.quad(18);
    row.plane<uint16_t>(32)[i] = b.half(0);
  }
  using Codes = Quad;
  static DEVICE Run unpack(Row row, int i, Codes low) {
    return {low, row.plane<Quad>(16)[i], from_half(row.plane<uint16_t>(32)[i]), 0};
  }
};

// Q4_K, and with a fifth bit Q5_K.
template <bool fifth> struct WithMinimum {
  static constexpr int id = fifth ? 13 : 12, block_runs = 8, bytes_per_256 = fifth ? 176 : 144;
  static constexpr int headers = fifth ? 20 : 16;
  static DEVICE void arrange(Row row, int i, Block b) {
    const int g = i & 7;
    row.plane<Quad>(0)[i] = b.nibbles((fifth ? 48 : 16) + 32 * (g / 2), 4 * (g % 2));
    if (fifth) row.plane<uint32_t>(16)[i] = b.stacked(16, g, 1);
    if (g == 0) row.plane<Quad>(headers)[i >> 3] = b.quad(0);
  }
  using Codes = Quad;
  static DEVICE Run unpack(Row row, int i, Codes nibbles) {
    const Quad header = row.plane<Quad>(headers)[i >> 3];
    const uint32_t tops = fifth ? row.plane<uint32_t>(16)[i] : 0;
    const int shift = 8 * (i & 3);
    const uint32_t a = header[1] >> shift, b = header[2] >> shift, c = header[3] >> shift;
    const int scale = i & 4 ? (c & 15) | (a >> 2 & 48) : a & 63;
    const int minimum = i & 4 ? (c >> 4 & 15) | (b >> 2 & 48) : b & 63;
    return run_of(from_half(header[0]) * scale, -from_half(header[0] >> 16) * minimum, [&](int w) INLINED { return five_bits(nibbles, tops, w); });
  }
};

// Flipping a weight's top bit subtracts 32 from it. Its six bits then fill the top of a signed byte,
// which is four times too large.
struct Q6_K {
  static constexpr int id = 14, block_runs = 8, bytes_per_256 = 210;
  static DEVICE void arrange(Row row, int i, Block b) {
    const int g = i & 7, tops = 128 + 32 * (g / 4), shift = 2 * (g % 4);
    row.plane<Quad>(0)[i] = b.nibbles(64 * (g / 4) + 32 * (g % 2), 4 * (g % 4 / 2));
    row.plane<Duo>(16)[i] = Duo{b.stacked(tops, shift, 2) ^ 0xaaaaaaaa, b.stacked(tops + 16, shift, 2) ^ 0xaaaaaaaa};
    row.plane<uint16_t>(24)[i] = b.half(192 + 2 * g);
    if (g == 0) row.plane<uint16_t>(26)[i >> 3] = b.half(208);
  }
  using Codes = Quad;
  static DEVICE Run unpack(Row row, int i, Codes nibbles) {
    const Duo tops = row.plane<Duo>(16)[i];
    const uint16_t scales = row.plane<uint16_t>(24)[i];
    const float scale = 0.25f * from_half(row.plane<uint16_t>(26)[i >> 3]);
    return run_of(scale * int8_t(scales), scale * int8_t(scales >> 8), [&](int w) INLINED {
      return ((w < 4 ? nibbles[w % 4] << 2 : nibbles[w % 4] >> 2) & 0x3c3c3c3c) | (tops[w / 4] << (6 - 2 * (w % 4)) & 0xc0c0c0c0);
    });
  }
};

struct Q2_0 {
  static constexpr int id = 42, block_runs = 2, bytes_per_256 = 4 * 18;
  static DEVICE void arrange(Row row, int i, Block b) {
    const int at = 2 + 8 * (i & 1);
    row.plane<Duo>(0)[i] = Duo{dealt<2>(b.word(at)), dealt<2>(b.word(at + 4))};
    if (at == 2) row.plane<uint16_t>(8)[i >> 1] = b.half(0);
  }
  using Codes = Duo;
  static DEVICE Run unpack(Row row, int i, Codes codes) {
    const float scale = from_half(row.plane<uint16_t>(8)[i >> 1]);
    return run_of(scale, -scale, [&](int w) INLINED { return codes[w / 4] >> 2 * (w % 4) & 0x03030303; });
  }
};

// Q4_0, with a fifth bit Q5_0, and with an offset of its own too Q5_1.
template <int number, bool fifth, bool offset> struct SingleRun {
  static constexpr int id = number, block_runs = 1, factors = fifth ? 20 : 16, bytes = factors + (offset ? 4 : 2);
  static constexpr int bytes_per_256 = 8 * bytes;
  static DEVICE void arrange(Row row, int i, Block b) {
    row.plane<Quad>(0)[i] = b.quad(bytes - 16);
    if (fifth) row.plane<uint32_t>(16)[i] = dealt<1>(b.word(bytes - 20));
    if (offset) row.plane<uint32_t>(factors)[i] = b.word(0);
    if (!offset) row.plane<uint16_t>(factors)[i] = b.half(0);
  }
  using Codes = Quad;
  static DEVICE Run unpack(Row row, int i, Codes nibbles) {
    const uint32_t tops = fifth ? row.plane<uint32_t>(16)[i] : 0;
    const uint32_t halves = offset ? row.plane<uint32_t>(factors)[i] : row.plane<uint16_t>(factors)[i];
    const float scale = from_half(halves);
    return run_of(scale, offset ? from_half(halves >> 16) : scale * (fifth ? -16 : -8), [&](int w) INLINED { return five_bits(nibbles, tops, w); });
  }
};
using Q4_0 = SingleRun<2, false, false>;
using Q5_0 = SingleRun<6, true, false>;
using Q5_1 = SingleRun<7, true, true>;

// As in Q6_K, the three bits fill the top of a signed byte.
struct Q3_K {
  static constexpr int id = 11, block_runs = 8, bytes_per_256 = 110;
  static DEVICE void arrange(Row row, int i, Block b) {
    const int g = i & 7, codes = 32 + 32 * (g / 4), shift = 2 * (g % 4), scales = b.half(96 + 2 * (g % 4)) >> 4 * (g / 4);
    row.plane<Duo>(0)[i] = Duo{b.stacked(codes, shift, 2), b.stacked(codes + 16, shift, 2)};
    row.plane<uint32_t>(8)[i] = ~b.stacked(0, g, 1);
    row.plane<uint8_t>(12)[i] = (scales & 15) | (scales >> 4 & 240);
    if (g == 0) row.plane<uint32_t>(13)[i >> 3] = b.word(104);
    if (g == 0) row.last_plane(bytes_per_256)[i >> 3] = b.half(108);
  }
  using Codes = Duo;
  static DEVICE Run unpack(Row row, int i, Codes codes) {
    const uint32_t tops = row.plane<uint32_t>(8)[i];
    const int low = row.plane<uint8_t>(12)[i], high = row.plane<uint32_t>(13)[i >> 3] >> (16 * (i & 1) + (i & 6));
    const float scale = from_half(row.last_plane(bytes_per_256)[i >> 3]) * (1.f / 32);
    return run_of(scale * ((low & 15) + 16 * (high & 3) - 32), scale * ((low >> 4) + (high >> 4 & 48) - 32), [&](int w) INLINED {
      return (moved(codes[w / 4], 2 * (w % 4), 5) & 0x60606060) | (moved(tops, w, 7) & 0x80808080);
    });
  }
};
