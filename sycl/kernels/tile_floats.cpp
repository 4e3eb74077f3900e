// The tiled product for float weights, a run of 32 columns at a time.
#include "tile.hpp"

struct TileFloats {
  PRODUCT_ARGUMENTS
  int first_group;
  static constexpr int threads = tile_threads;
  static constexpr int pitch = tile_rows + 1;  // spreads the stores over the banks

  BODY {
    GROUP_ARRAY(float, w, 32 * pitch);
    GROUP_ARRAY(Float4, x, tile_tokens * 8);
    Tile tile(*this);
    for (int run = 0; run < runs; run++) {
      FloatTypes::with(tile.product.type(), [&](auto t) INLINED {
        using Type = decltype(t);
        UNROLL for (int pass = 0; pass < 2; pass++) {
          const int r = pass * threads / 4 + thread() / 4, part = thread() % 4;
          const Float8 v = Type::unpack(tile.row<Type>(runs, r), 4 * run + part);
          UNROLL for (int j = 0; j < 8; j++) w[(8 * part + j) * pitch + r] = v.at[j];
        }
      });
      UNROLL for (int pass = 0; pass < tile_tokens * 8 / threads; pass++) {
        const int i = pass * threads + thread();
        x[i] = floats[(least(tile.first_token + i / 8, tokens - 1) * runs + run) * 8 + i % 8];
      }
      sync_group();
      if (tile.team_has_work(tokens)) {
        LOAD_AHEAD for (int k = 0; k < 8; k++) {
          Float4 xs[8];
          UNROLL for (int t = 0; t < 8; t++) xs[t] = x[(8 * team() + t) * 8 + k];
          UNROLL for (int j = 0; j < 4; j++) {
            UNROLL for (int r = 0; r < 4; r++) {
              const float weight = w[(4 * k + j) * pitch + r * lanes + lane()];
              UNROLL for (int t = 0; t < 8; t++) tile.sums[r][t] += weight * xs[t][j];
            }
          }
        }
      }
      sync_group();
    }
    tile.store(tokens);
  }
};
EXPORT(tile_floats, TileFloats)
