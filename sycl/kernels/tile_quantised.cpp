// The tiled product for quantised weights, four runs of 32 columns at a time.
#include "tile.hpp"

struct TileQuantised {
  PRODUCT_ARGUMENTS
  int first_group;
  static constexpr int threads = tile_threads, depth = 4;
  static constexpr int pitch = tile_rows + 4;  // spreads the stores over the banks
  static constexpr int run_words = 10 * pitch;

  static DEVICE void put(uint32_t *at, const Run &run) {
    UNROLL for (int j = 0; j < 4; j++) {
      at[j * pitch] = run.low[j];
      at[(4 + j) * pitch] = run.high[j];
    }
    at[8 * pitch] = to_bits(run.scale);
    at[9 * pitch] = to_bits(run.extra);
  }

  static DEVICE Run get(const uint32_t *at) {
    return run_of(from_bits(at[8 * pitch]), from_bits(at[9 * pitch]), [&](int j) INLINED { return at[j * pitch]; });
  }

  template <bool two_scales>
  static DEVICE void multiply(Tile &tile, const uint32_t *w, const Quad *x, const Float2 *x_scales, int count) {
    NO_UNROLL for (int k = 0; k < count; k++) {
      UNROLL for (int r = 0; r < 4; r++) {
        const Run run = get(w + k * run_words + r * lanes + lane());
        UNROLL for (int t = 0; t < 8; t++) {
          const int at = (8 * team() + t) * depth + k;
          add_run<two_scales, true>(tile.sums[r][t], run, x[2 * at], x[2 * at + 1], x_scales[at]);
        }
      }
    }
  }

  BODY {
    GROUP_ARRAY(uint32_t, w, depth * run_words);
    GROUP_ARRAY(Quad, x, tile_tokens * depth * 2);
    GROUP_ARRAY(Float2, x_scales, tile_tokens * depth);
    Tile tile(*this);
    bool two_scales = false;
    QuantisedTypes::with(tile.product.type(), [&](auto t) INLINED { two_scales = decltype(t)::two_scales; });
    for (int first = 0; first < runs; first += depth) {
      const int k = thread() % depth, run = least(first + k, runs - 1);
      QuantisedTypes::with(tile.product.type(), [&](auto t) INLINED {
        using Type = decltype(t);
        LOAD_AHEAD for (int pass = 0; pass < 2; pass++) {
          const int r = pass * threads / depth + thread() / depth;
          put(w + k * run_words + r, Type::unpack(tile.row<Type>(runs, r), run));
        }
      });
      LOAD_AHEAD for (int pass = 0; pass < tile_tokens * depth / threads; pass++) {
        const int i = pass * threads + thread(), at = least(tile.first_token + i / depth, tokens - 1) * runs;
        x[2 * i] = bytes[2 * at + run];
        x[2 * i + 1] = bytes[2 * at + runs + run];
        x_scales[i] = scales[at + run];
      }
      sync_group();
      const int count = tile.team_has_work(tokens) ? least(depth, runs - first) : 0;
      if (two_scales) {
        multiply<true>(tile, w, x, x_scales, count);
      } else {
        multiply<false>(tile, w, x, x_scales, count);
      }
      sync_group();
    }
    tile.store(tokens);
  }
};
EXPORT(tile_quantised, TileQuantised)
