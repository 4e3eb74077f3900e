// Does a list of moves, each in `groups_each` groups. A move takes a matrix from the file's layout to that of
// types.hpp, or copies words as they are. The list and the sources may lie in the host's memory.
#include "types.hpp"

struct Arrange {
  const Quad *list;  // for each move: to and from; then type, rows, runs in a row and the file's bytes in a row
  int groups_each;
  static constexpr int threads = 256, words_type = -1, tile_quads = Q8_0::bytes_per_256 * threads / 8 / 16 + 1;

  BODY {
    GROUP_ARRAY(uint32_t, move, 8);
    GROUP_ARRAY(uint32_t, tile, 4 * tile_quads);
    const int item = group() / groups_each, part = group() - item * groups_each;
    if (thread() < 8) move[thread()] = reinterpret_cast<const uint32_t *>(list)[8 * item + thread()];
    sync_group();
    const auto field = [&](int i) INLINED { return uint32_t(pinned(move[i])); };
    uint8_t *to = at_address(field(0) | uint64_t(field(1)) << 32);
    const uint64_t from = field(2) | uint64_t(field(3)) << 32;
    const int type = field(4), rows = field(5), runs = field(6), row_bytes = field(7);

    if (type == words_type) {
      LOAD_AHEAD for (int i = part * threads + thread(); i < row_bytes / 4; i += groups_each * threads) {
        reinterpret_cast<uint32_t *>(to)[i] = reinterpret_cast<const uint32_t *>(at_address(from))[i];
      }
      return;
    }
    int bytes_per_256 = 0;
    QuantisedTypes::with(type, [&](auto t) INLINED { bytes_per_256 = decltype(t)::bytes_per_256; });
    // A thread takes one run. A file's blocks are hardly aligned, so the group first reads them all as whole quads.
    NO_UNROLL for (int first = part * threads; first < rows * runs; first += groups_each * threads) {
      const int start = first / 8 * bytes_per_256, skew = (from + start) % 16, bytes = least(threads / 8 * bytes_per_256, rows * row_bytes - start);
      const Quad *quads = reinterpret_cast<const Quad *>(at_address(from + start - skew));
      LOAD_AHEAD for (int i = thread(); bytes_per_256 && 16 * i < skew + bytes; i += threads) {
        const Quad quad = quads[i];
        UNROLL for (int j = 0; j < 4; j++) tile[4 * i + j] = quad[j];
      }
      sync_group();
      const int row = (first + thread()) / runs, i = (first + thread()) % runs;
      if (row < rows) {
        QuantisedTypes::with(type, [&](auto t) INLINED {
          using Type = decltype(t);
          const int block_halves = Type::bytes_per_256 * Type::block_runs / 16;
          const uint16_t *block = reinterpret_cast<const uint16_t *>(tile) + skew / 2 + thread() / Type::block_runs * block_halves;
          Type::arrange(row_of<Type>(to, runs, row), i, Block{block});
        });
        FloatTypes::with(type, [&](auto t) INLINED {
          using Type = decltype(t);
          const uint16_t *source = reinterpret_cast<const uint16_t *>(at_address(from)) + row * (row_bytes / 2);
          uint16_t *padded = row_of<Type>(to, runs, row).template plane<uint16_t>(0);
          for (int j = i; j < runs * Type::bytes_per_256 / 16; j += runs) padded[j] = j < row_bytes / 2 ? source[j] : 0;
        });
      }
      sync_group();
    }
  }
};
EXPORT(arrange, Arrange, 64)
