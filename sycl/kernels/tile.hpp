// Products of many tokens. A group takes 64 tokens and 4*lanes rows, and passes both through group memory.
//
// A team takes 8 of the tokens and each of its lanes `lane_rows` of the rows. So every read of group memory is
// either the same quad for all lanes, which an Arc holds in one register, or neighbouring quads.
// Weights are unpacked on their way in, which makes the inner loops the same for every type.
#pragma once
#include "product.hpp"

constexpr int tile_tokens = 64, tile_rows = 4 * lanes;

template <int lane_rows> struct Tile {
  static constexpr int threads = 8 * tile_rows / lane_rows;
  Product product;
  int first_token, first_row;
  float sums[lane_rows][8];

  template <class Kernel> DEVICE explicit Tile(const Kernel &k) : sums{} {
    const int across = pieces(k.tokens, tile_tokens), at = k.first_group + group();
    int block = at / across;
    product = find_product(k, tile_rows, block);
    first_token = at % across * tile_tokens;
    first_row = block * tile_rows;
  }

  // Where in the tile this thread's tokens start, and where its row r is.
  static DEVICE int my_tokens() { return team() % 8 * 8; }
  static DEVICE int my_row(int r) { return (team() / 8 * lane_rows + r) * lanes + lane(); }

  // Unpacks part i of one of the tile's rows. Tiles at the edge repeat the last row.
  template <class Types, class Weights> DEVICE Weights unpack(int runs, int row, int i) const {
    const int at = least(first_row + row, product.rows - 1);
    Weights weights;
    Types::pick(product.type(), [&](auto t) INLINED {
      using Type = decltype(t);
      // Otherwise the compiler works out every type's addresses ahead of the choice, and spills them.
      weights = Type::unpack(row_of<Type>(product.weights, pinned(runs), at), i);
    });
    return weights;
  }

  // Selecting each token's sums keeps them in registers without a copy of the activations for each.
  DEVICE void store(int tokens) const {
    const int first = first_token + my_tokens();
    NO_UNROLL for (int token = first; token < least(first + 8, tokens); token++) {
      UNROLL for (int r = 0; r < lane_rows; r++) {
        float sum = sums[r][0];
        UNROLL for (int t = 1; t < 8; t++) sum = token == first + t ? sums[r][t] : sum;
        if (first_row + my_row(r) < product.rows) product.store(token, first_row + my_row(r), sum);
      }
    }
  }
};
