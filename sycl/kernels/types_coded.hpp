// The weight types whose codes stand for entries of a codebook. codebook.go lays the books out.
//
// They are bound by arithmetic, so `arrange` leaves their signs where a shift and a mask find four at once.
// Scattered reads of a book cost NVIDIA's cards more than arithmetic, so there levels are picked from registers.
#pragma once
#include "layout.hpp"

DEVICE uint32_t byte_of(uint32_t word, int i) { return word >> 8 * i & 255; }

DEVICE float odd(uint32_t scale) { return int(2 * scale + 1); }

// Negates the bytes of word w that have their sign set. None is zero, so nothing carries.
DEVICE uint32_t with_signs(uint32_t entry, uint32_t signs, int w) {
  const uint32_t ones = signs >> w & 0x01010101;
  return (entry ^ ones * 255) + ones;
}

// Puts the signs of 32 weights where with_signs finds them or, for `nibbles`, those of each eight a nibble apart.
template <bool nibbles> DEVICE uint32_t dealt_signs(uint32_t signs) {
  if constexpr (!nibbles) return dealt<1>(signs);
  uint32_t out = 0;
  UNROLL for (int i = 0; i < 32; i++) out |= (signs >> i & 1) << (4 * (i % 8) + i / 8);
  return out;
}

// Some types store seven signs of each eight, and the last makes their count even. That leaves room for a spare
// bit, which is kept here as the parity of all eight.
template <bool nibbles> struct EvenSigns {
  static constexpr int step = nibbles ? 1 : 2;
  uint32_t signs, spare;  // spare bit l is at step * l

  // part(l) has seven signs and then the spare bit.
  template <class Part> static DEVICE uint32_t pack(Part part) {
    uint32_t all = 0;
    UNROLL for (int l = 0; l < 4; l++) all |= part(l) << 8 * l;
    uint32_t parity = all ^ all << 4;
    parity ^= parity << 2;
    parity ^= parity << 1;
    return dealt_signs<nibbles>((all & 0x7f7f7f7f) | (parity & 0x80808080));
  }
  // For 28 signs and then a scale.
  static DEVICE uint32_t pack_scaled(uint32_t word) {
    return pack([&](int l) INLINED { return (word >> 7 * l & 127) | (word >> (28 + l) & 1) << 7; });
  }
  DEVICE explicit EvenSigns(uint32_t packed) {
    uint32_t parity = packed ^ packed >> 16;
    parity ^= parity >> 8;
    spare = nibbles ? (parity ^ parity >> 4) & 15 : (parity ^ parity >> 1) & 0x55;
    signs = packed ^ spare << (nibbles ? 28 : 25);
  }
  DEVICE float scale() const {
    const uint32_t pairs = (spare | spare >> 1) & 0x33;
    return odd(nibbles ? spare : (pairs | pairs >> 2) & 15);
  }
};

// A block's factor and six bits for each of its runs. Each word has four runs' bits and a byte of the factor.
struct SixBits {
  float factor;
  uint32_t bits;

  template <class Bits> static DEVICE Duo pack(uint32_t factor, Bits of_run) {
    uint32_t words[2] = {factor << 24, factor >> 8 << 24};
    UNROLL for (int g = 0; g < 8; g++) words[g / 4] |= (of_run(g) & 63) << 6 * (g % 4);
    return Duo{words[0], words[1]};
  }
  DEVICE SixBits(Duo packed, int i)
      : factor(from_half(packed[0] >> 24 | packed[1] >> 24 << 8)), bits((i & 4 ? packed[1] : packed[0]) >> 6 * (i & 3) & 63) {}
};

// IQ4_NL, and in blocks of 256 IQ4_XS. A byte holds two neighbours, and the book has the levels of each such pair,
// or where bytes are picked just the 16 levels.
template <bool blocks> struct Levels {
  static constexpr int id = blocks ? 23 : 20, block_runs = blocks ? 8 : 1, bytes_per_256 = blocks ? 136 : 144, book_words = picks_bytes ? 4 : 256;
  static DEVICE void arrange(Row row, int i, Block b) {
    const int codes = blocks ? 8 + 16 * (i & 7) : 2;
    const auto four = [&](int w) INLINED {
      const uint32_t apart = b.fields(codes + 4 * (w % 4), 4 * (w / 4), 4), paired = apart | apart >> 4;
      return (paired & 255) | (paired >> 8 & 0xff00);
    };
    row.plane<Quad>(0)[i] = Quad{four(0) | four(1) << 16, four(2) | four(3) << 16, four(4) | four(5) << 16, four(6) | four(7) << 16};
    if (!blocks) row.plane<uint16_t>(16)[i] = b.half(0);
    if (blocks && codes == 8) {
      row.plane<Duo>(16)[i >> 3] = SixBits::pack(b.half(0), [&](int g) INLINED { return (b.word(4) >> 4 * g & 15) | b.half(2) >> 2 * g << 4; });
    }
  }
  static DEVICE float scale(Row row, int i) {
    if (!blocks) return from_half(row.plane<uint16_t>(16)[i]);
    const SixBits header(row.plane<Duo>(16)[i >> 3], i);
    return header.factor * (int(header.bits) - 32);
  }
  using Codes = Quad;
  static DEVICE Run unpack(Row row, int i, Codes codes) {
    return run_of(scale(row, i), 0, [&](int w) INLINED {
      if constexpr (picks_bytes) {
        const uint32_t low = (codes[w / 2] & 0x77777777) >> 16 * (w % 2), high = ((codes[w / 2] >> 1 & 0x44444444) | 0x32103210) >> 16 * (w % 2);
        return pick_bytes(pick_bytes(row.book[0], row.book[1], low), pick_bytes(row.book[2], row.book[3], low), high);
      } else {
        return row.book[byte_of(codes[w / 2], 2 * (w % 2))] | row.book[byte_of(codes[w / 2], 2 * (w % 2) + 1)] << 16;
      }
    });
  }
};
using IQ4_NL = Levels<false>;
using IQ4_XS = Levels<true>;

// A book of entries of eight values. Where bytes are picked, it has a word of levels, one of their negatives, two
// spare ones, and then for each entry a word of nibbles that number its levels.
constexpr int book_of_eights(int entries) { return picks_bytes ? 4 + entries : 2 * entries; }
using EvenEights = EvenSigns<picks_bytes>;

// A run of four such entries.
template <class Code> DEVICE Run run_of_eights(Row row, float scale, float extra, uint32_t signs, Code code) {
  return run_of(scale, extra, [&](int w) INLINED {
    if constexpr (picks_bytes) {
      const uint32_t picks = row.book[4 + code(w / 2)] | (moved(signs, w / 2, 2) & 0x44444444);
      return pick_bytes(row.book[0], row.book[1], picks >> 16 * (w % 2));
    } else {
      return with_signs(row.book[2 * code(w / 2) + w % 2], signs, w);
    }
  });
}

struct IQ2_XXS {
  static constexpr int id = 16, block_runs = 8, bytes_per_256 = 66, book_words = book_of_eights(256);
  static DEVICE void arrange(Row row, int i, Block b) {
    const int g = i & 7;
    row.plane<Duo>(0)[i] = Duo{b.word(2 + 8 * g), EvenEights::pack_scaled(b.word(6 + 8 * g))};
    if (g == 0) row.last_plane(bytes_per_256)[i >> 3] = b.half(0);
  }
  using Codes = Duo;
  static DEVICE Run unpack(Row row, int i, Codes codes) {
    const EvenEights even(codes[1]);
    const float scale = 0.125f * from_half(row.last_plane(bytes_per_256)[i >> 3]) * even.scale();
    return run_of_eights(row, scale, 0, even.signs, [&](int l) INLINED { return byte_of(codes[0], l); });
  }
};

// The spare bits are the codes' ninth.
struct IQ2_XS {
  static constexpr int id = 17, block_runs = 8, bytes_per_256 = 74, book_words = book_of_eights(512);
  static DEVICE void arrange(Row row, int i, Block b) {
    const int g = i & 7, at = 2 + 8 * g;
    uint32_t codes = 0;
    UNROLL for (int l = 0; l < 4; l++) codes |= b.byte(at + 2 * l) << 8 * l;
    row.plane<Duo>(0)[i] = Duo{codes, EvenEights::pack([&](int l) INLINED {
      const uint32_t top = b.byte(at + 2 * l + 1);
      return top >> 1 | (top & 1) << 7;
    })};
    row.plane<uint8_t>(8)[i] = b.byte(66 + g);
    if (g == 0) row.last_plane(bytes_per_256)[i >> 3] = b.half(0);
  }
  using Codes = Duo;
  static DEVICE Run unpack(Row row, int i, Codes codes) {
    const EvenEights even(codes[1]);
    const uint32_t scales = row.plane<uint8_t>(8)[i];
    const float scale = 0.125f * from_half(row.last_plane(bytes_per_256)[i >> 3]);
    return run_of_eights(row, scale * odd(scales & 15), scale * odd(scales >> 4), even.signs,
                         [&](int l) INLINED { return byte_of(codes[0], l) | (moved(even.spare, even.step * l, 8) & 256); });
  }
};

struct IQ2_S {
  static constexpr int id = 22, block_runs = 8, bytes_per_256 = 82, book_words = book_of_eights(1024);
  static DEVICE void arrange(Row row, int i, Block b) {
    const int g = i & 7;
    row.plane<Duo>(0)[i] = Duo{b.word(2 + 4 * g), dealt_signs<picks_bytes>(b.word(34 + 4 * g))};
    row.plane<uint16_t>(8)[i] = b.byte(66 + g) << 8 | b.byte(74 + g);
    if (g == 0) row.last_plane(bytes_per_256)[i >> 3] = b.half(0);
  }
  using Codes = Duo;
  static DEVICE Run unpack(Row row, int i, Codes codes) {
    const uint32_t rest = row.plane<uint16_t>(8)[i];
    const float scale = 0.125f * from_half(row.last_plane(bytes_per_256)[i >> 3]);
    return run_of_eights(row, scale * odd(rest & 15), scale * odd(rest >> 4 & 15), codes[1],
                         [&](int l) INLINED { return byte_of(codes[0], l) | (rest >> 2 * l & 768); });
  }
};

struct IQ3_XXS {
  static constexpr int id = 18, block_runs = 8, bytes_per_256 = 98, book_words = 256;
  static DEVICE void arrange(Row row, int i, Block b) {
    const int g = i & 7;
    row.plane<Duo>(0)[i] = Duo{b.word(2 + 8 * g), b.word(6 + 8 * g)};
    row.plane<uint32_t>(8)[i] = EvenSigns<false>::pack_scaled(b.word(66 + 4 * g));
    if (g == 0) row.last_plane(bytes_per_256)[i >> 3] = b.half(0);
  }
  using Codes = Duo;
  static DEVICE Run unpack(Row row, int i, Codes codes) {
    const EvenSigns<false> even(row.plane<uint32_t>(8)[i]);
    const float scale = 0.25f * from_half(row.last_plane(bytes_per_256)[i >> 3]) * even.scale();
    return run_of(scale, 0, [&](int w) INLINED { return with_signs(row.book[byte_of(codes[w / 4], w % 4)], even.signs, w); });
  }
};

// The entries' values are odd, so flipping all their bits but the lowest negates them.
struct IQ3_S {
  static constexpr int id = 21, block_runs = 8, bytes_per_256 = 110, book_words = 512;
  static DEVICE void arrange(Row row, int i, Block b) {
    const int g = i & 7;
    row.plane<Duo>(0)[i] = Duo{b.word(2 + 8 * g), b.word(6 + 8 * g)};
    row.plane<uint32_t>(8)[i] = dealt<1>(b.word(74 + 4 * g));
    row.plane<uint8_t>(12)[i] = b.byte(66 + g);
    if (g == 0) row.plane<uint32_t>(13)[i >> 3] = b.word(106);
    if (g == 0) row.last_plane(bytes_per_256)[i >> 3] = b.half(0);
  }
  using Codes = Duo;
  static DEVICE Run unpack(Row row, int i, Codes codes) {
    const uint32_t signs = row.plane<uint32_t>(8)[i], ninths = row.plane<uint8_t>(12)[i];
    const float scale = from_half(row.last_plane(bytes_per_256)[i >> 3]) * odd(row.plane<uint32_t>(13)[i >> 3] >> 4 * (i & 7) & 15);
    return run_of(scale, 0, [&](int w) INLINED {
      return row.book[byte_of(codes[w / 4], w % 4) | (moved(ninths, w, 8) & 256)] ^ (signs >> w & 0x01010101) * 254;
    });
  }
};

// An entry is a word of nibbles, each a value of -1, 0 or 1 plus one. The bytes are eight times the values, plus or minus one.
struct IQ1_M {
  static constexpr int id = 29, block_runs = 8, bytes_per_256 = 56, book_words = 2048;
  static DEVICE void arrange(Row row, int i, Block b) {
    const int g = i & 7;
    row.plane<uint32_t>(0)[i] = b.word(4 * g);
    row.plane<uint16_t>(5)[i] = b.half(32 + 2 * g);
    if (g != 0) return;
    uint32_t factor = 0;
    UNROLL for (int j = 0; j < 4; j++) factor |= b.half(48 + 2 * j) >> 12 << 4 * j;
    row.plane<Duo>(4)[i >> 3] = SixBits::pack(factor, [&](int run) INLINED { return uint32_t(b.half(48 + 2 * (run / 2))) >> 6 * (run % 2); });
  }
  using Codes = uint32_t;
  static DEVICE Run unpack(Row row, int i, Codes codes) {
    const uint32_t extras = row.plane<uint16_t>(5)[i];
    const SixBits header(row.plane<Duo>(4)[i >> 3], i);
    const float scale = 0.125f * header.factor;
    return run_of(scale * odd(header.bits & 7), scale * odd(header.bits >> 3), [&](int w) INLINED {
      const int l = w / 2;
      const uint32_t entry = row.book[byte_of(codes, l) | (moved(extras, 4 * l, 8) & 0x700)];
      return ((moved(entry, 4 * (w % 2), 3) & 0x18181818) + (extras >> 4 * l & 8 ? 0x77777777 : 0x79797979)) ^ 0x80808080;
    });
  }
};
