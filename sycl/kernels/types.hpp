// The weight types.
//
// A row is cut into runs of 32 weights, and takes as many bytes as in the file, rounded up to 16. Within the
// row, each field of the runs lies in a plane of its own, widest first, so that neighbouring lanes read
// neighbouring, aligned words. `arrange` moves run i from the file's row to its planes; `unpack` reads it.
#pragma once
#include "maths.hpp"

// 32 weights as signed bytes: 0 to 15 in low, and 16 to 31 in high. Each is worth byte * scale + extra or,
// for one of the TwoScaleTypes, byte * scale in low and byte * extra in high.
struct Run {
  Quad low, high;
  float scale, extra;
};

struct Row {
  uint8_t *bytes;
  int runs;
  // The plane that follows `before` bytes of other fields for each run.
  template <class T> DEVICE T *plane(int before) const { return reinterpret_cast<T *>(bytes + before * runs); }
};

template <class Type> DEVICE Row row_of(uint8_t *matrix, int runs, int row) {
  const uint32_t stride = 16 * pieces(Type::bytes_per_256 * runs, 8 * 16);
  return {matrix + row * stride, runs};
}

// A block in a file, which is aligned to two bytes at best. Offsets are in bytes.
struct Block {
  const uint16_t *start;
  DEVICE uint16_t half(int at) const { return start[at / 2]; }
  DEVICE uint32_t word(int at) const { return half(at) | uint32_t(half(at + 2)) << 16; }
  DEVICE Quad quad(int at) const { return Quad{word(at), word(at + 4), word(at + 8), word(at + 12)}; }
  // A field of `bits` bits from each of four bytes.
  DEVICE uint32_t fields(int at, int shift, int bits) const { return word(at) >> shift & 0x01010101u * ((1 << bits) - 1); }
  // Nibbles from 32 bytes: the first 16 in the low halves of a quad's bytes, the rest in the high halves.
  DEVICE Quad nibbles(int at, int shift) const {
    const auto pair = [&](int i) INLINED { return fields(at + i, shift, 4) | fields(at + 16 + i, shift, 4) << 4; };
    return Quad{pair(0), pair(4), pair(8), pair(12)};
  }
  // Fields from 32/bits bytes, with those of word w at bit bits*w of each byte.
  DEVICE uint32_t stacked(int at, int shift, int bits) const {
    uint32_t out = 0;
    UNROLL for (int w = 0; w < 8 / bits; w++) out |= fields(at + 4 * w, shift, bits) << bits * w;
    return out;
  }
};

// Builds a run from a function that gives each of its eight words.
template <class Word> DEVICE Run run_of(float scale, float extra, Word word) {
  return {Quad{word(0), word(1), word(2), word(3)}, Quad{word(4), word(5), word(6), word(7)}, scale, extra};
}

struct Q8_0 {
  static constexpr int id = 8, block_runs = 1, bytes_per_256 = 8 * 34;
  static DEVICE void arrange(Row row, int i, Block b) {
    row.plane<Quad>(0)[i] = b.quad(2);
    row.plane<Quad>(16)[i] = b.quad(18);
    row.plane<uint16_t>(32)[i] = b.half(0);
  }
  static DEVICE Run unpack(Row row, int i) {
    return {row.plane<Quad>(0)[i], row.plane<Quad>(16)[i], from_half(row.plane<uint16_t>(32)[i]), 0};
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
  static DEVICE Run unpack(Row row, int i) {
    const Quad nibbles = row.plane<Quad>(0)[i], header = row.plane<Quad>(headers)[i >> 3];
    const uint32_t tops = fifth ? row.plane<uint32_t>(16)[i] : 0;
    const int shift = 8 * (i & 3);
    const uint32_t a = header[1] >> shift, b = header[2] >> shift, c = header[3] >> shift;
    const int scale = i & 4 ? (c & 15) | (a >> 2 & 48) : a & 63;
    const int minimum = i & 4 ? (c >> 4 & 15) | (b >> 2 & 48) : b & 63;
    return run_of(from_half(header[0]) * scale, -from_half(header[0] >> 16) * minimum, [&](int w) INLINED {
      return (nibbles[w % 4] >> 4 * (w / 4) & 0x0f0f0f0f) | ((w < 4 ? tops << (4 - w) : tops >> (w - 4)) & 0x10101010);
    });
  }
};

// Flipping a weight's top bit subtracts 32 from it. Its six bits then fill the top of a signed byte,
// which is four times too large.
struct Q6_K {
  static constexpr int id = 14, block_runs = 8, bytes_per_256 = 210;
  using Tops = Vector<uint32_t, 2>;
  static DEVICE void arrange(Row row, int i, Block b) {
    const int g = i & 7, tops = 128 + 32 * (g / 4), shift = 2 * (g % 4);
    row.plane<Quad>(0)[i] = b.nibbles(64 * (g / 4) + 32 * (g % 2), 4 * (g % 4 / 2));
    row.plane<Tops>(16)[i] = Tops{b.stacked(tops, shift, 2) ^ 0xaaaaaaaa, b.stacked(tops + 16, shift, 2) ^ 0xaaaaaaaa};
    row.plane<uint16_t>(24)[i] = b.half(192 + 2 * g);
    if (g == 0) row.plane<uint16_t>(26)[i >> 3] = b.half(208);
  }
  static DEVICE Run unpack(Row row, int i) {
    const Quad nibbles = row.plane<Quad>(0)[i];
    const Tops tops = row.plane<Tops>(16)[i];
    const uint16_t scales = row.plane<uint16_t>(24)[i];
    const float scale = 0.25f * from_half(row.plane<uint16_t>(26)[i >> 3]);
    return run_of(scale * int8_t(scales), scale * int8_t(scales >> 8), [&](int w) INLINED {
      return ((w < 4 ? nibbles[w % 4] << 2 : nibbles[w % 4] >> 2) & 0x3c3c3c3c) | (tops[w / 4] << (6 - 2 * (w % 4)) & 0xc0c0c0c0);
    });
  }
};

// Floats stay in order, padded with zeros to whole runs. Their `unpack` reads weights 8i to 8i+7.
struct F32 {
  static constexpr int id = 0, bytes_per_256 = 1024;
  static DEVICE Float8 unpack(Row row, int i) { return join(row.plane<Float4>(0)[2 * i], row.plane<Float4>(0)[2 * i + 1]); }
};

struct F16 {
  static constexpr int id = 1, bytes_per_256 = 512;
  static DEVICE Float8 unpack(Row row, int i) { return from_halves(row.plane<Quad>(0)[i]); }
};

struct BF16 {
  static constexpr int id = 30, bytes_per_256 = 512;
  static DEVICE Float8 unpack(Row row, int i) {
    const Quad pairs = row.plane<Quad>(0)[i];
    Float8 out;
    UNROLL for (int j = 0; j < 8; j++) out.at[j] = from_bits(j % 2 ? pairs[j / 2] & 0xffff0000 : pairs[j / 2] << 16);
    return out;
  }
};

// Turns a type's GGUF number into a call of use(Type{}).
template <class First, class... Rest> struct TypeList {
  static DEVICE bool has(int id) { return ((id == First::id) || ... || (id == Rest::id)); }
  // For a number known to be in the list.
  template <class Use> static DEVICE void pick(int id, Use use) {
    if constexpr (sizeof...(Rest) == 0) {
      use(First{});
    } else if (id == First::id) {
      use(First{});
    } else {
      TypeList<Rest...>::pick(id, use);
    }
  }
  template <class Use> static DEVICE void with(int id, Use use) {
    if (has(id)) pick(id, use);
  }
};

using FloatTypes = TypeList<F32, F16, BF16>;
using OneScaleTypes = TypeList<Q8_0, WithMinimum<false>, WithMinimum<true>>;
using TwoScaleTypes = TypeList<Q6_K>;

template <class... A, class... B> TypeList<A..., B...> both(TypeList<A...>, TypeList<B...>);
using QuantisedTypes = decltype(both(OneScaleTypes{}, TwoScaleTypes{}));
