// Moves weights from the file's layout to that of types.hpp. A thread takes one run.
#include "types.hpp"

struct Arrange {
  const uint16_t *file;
  uint8_t *matrix;
  int type, rows, runs, file_row_bytes;
  static constexpr int threads = 128;
  BODY {
    const int at = group() * threads + thread(), row = at / runs, i = at % runs;
    if (row >= rows) return;
    const int halves = file_row_bytes / 2;
    const uint16_t *source = file + row * halves;
    QuantisedTypes::with(type, [&](auto t) INLINED {
      using Type = decltype(t);
      const int block_halves = Type::bytes_per_256 * Type::block_runs / 16;
      Type::arrange(row_of<Type>(matrix, runs, row), i, Block{source + i / Type::block_runs * block_halves});
    });
    FloatTypes::with(type, [&](auto t) INLINED {
      using Type = decltype(t);
      uint16_t *padded = row_of<Type>(matrix, runs, row).template plane<uint16_t>(0);
      for (int j = i; j < runs * Type::bytes_per_256 / 16; j += runs) padded[j] = j < halves ? source[j] : 0;
    });
  }
};
EXPORT(arrange, Arrange, 64)
