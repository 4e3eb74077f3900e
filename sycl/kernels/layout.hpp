// How weights lie in memory.
//
// A row is cut into runs of 32 weights, and takes as many bytes as in the file, rounded up to 16. Within the
// row, each field of the runs lies in a plane of its own, widest first, so that neighbouring lanes read
// neighbouring, aligned words. `arrange` moves run i from the file's row to its planes. `unpack` is given the run's
// Codes, which are the first plane, and reads the rest.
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
  const uint32_t *book;  // for the types that have one
  // The plane that follows `before` bytes of other fields for each run.
  template <class T> DEVICE T *plane(int before) const { return reinterpret_cast<T *>(bytes + before * runs); }
  // The plane that ends the row, with a half for each block of 256.
  DEVICE uint16_t *last_plane(int block_bytes) const { return reinterpret_cast<uint16_t *>(bytes + (block_bytes - 2) * (runs >> 3)); }
};

template <class Type> DEVICE uint32_t row_stride(int runs) { return 16 * pieces(Type::bytes_per_256 * runs, 8 * 16); }

template <class Type> DEVICE Row row_of(uint8_t *matrix, int runs, int row, const uint32_t *book = nullptr) {
  return {matrix + row * row_stride<Type>(runs), runs, book};
}

// A block in a file, which is aligned to two bytes at best. Offsets are in bytes.
struct Block {
  const uint16_t *start;
  DEVICE uint16_t half(int at) const { return start[at / 2]; }
  DEVICE uint32_t byte(int at) const { return half(at) >> 8 * (at & 1) & 255; }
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

DEVICE uint32_t moved(uint32_t word, int from, int to) { return to > from ? word << (to - from) : word >> (from - to); }

// Deals a word's fields out to its four bytes in turn, which stacks them as Block::stacked does.
template <int bits> DEVICE uint32_t dealt(uint32_t word) {
  uint32_t out = 0;
  UNROLL for (int i = 0; i < 32 / bits; i++) out |= (word >> bits * i & ((1 << bits) - 1)) << (8 * (i % 4) + bits * (i / 4));
  return out;
}
