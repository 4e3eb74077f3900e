// Moves weights from the file's layout to that of types.hpp. A thread takes one run.
//
// It does a batch of items, which lie end to end in `file`, each to its own place. An item is an expert's gate, up
// and down, or a matrix alone as a gate. All sizes are in bytes.
#include "types.hpp"

struct Arrange {
  const uint16_t *file;
  const uint64_t *places;
  int item_bytes, gate_groups, up_groups, item_groups;
  int gate_type, gate_rows, gate_runs, gate_row_bytes;
  int up_type, up_row_bytes, up_offset;
  int down_type, down_rows, down_runs, down_row_bytes, down_offset;
  static constexpr int threads = 128;
  BODY {
    const int item = group() / item_groups;
    int at = group() % item_groups, from = item * item_bytes, offset = 0;
    int type = gate_type, rows = gate_rows, runs = gate_runs, row_bytes = gate_row_bytes;
    if (at >= gate_groups + up_groups) {
      at -= gate_groups + up_groups, from += gate_rows * (gate_row_bytes + up_row_bytes), offset = down_offset;
      type = down_type, rows = down_rows, runs = down_runs, row_bytes = down_row_bytes;
    } else if (at >= gate_groups) {
      at -= gate_groups, from += gate_rows * gate_row_bytes, offset = up_offset;
      type = up_type, row_bytes = up_row_bytes;
    }
    at = at * threads + thread();
    const int row = at / runs, i = at % runs, halves = row_bytes / 2;
    if (row >= rows) return;
    const uint16_t *source = file + from / 2 + row * halves;
    uint8_t *matrix = reinterpret_cast<uint8_t *>(places[item]) + offset;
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
