// Products of many tokens. A group takes 64 tokens and 4*lanes rows, and passes both through group memory.
//
// A team takes 8 of the tokens and each of its lanes 4 of the rows. So every read of group memory is either
// the same word for all lanes or neighbouring words, and the 32 sums fit an Arc's registers.
// Weights are unpacked on their way in, which makes the inner loops the same for every type.
#pragma once
#include "product.hpp"

constexpr int tile_tokens = 64, tile_rows = 4 * lanes, tile_threads = 8 * lanes;

struct Tile {
  Product product;
  int first_token, first_row;
  float sums[4][8];

  template <class Kernel> DEVICE explicit Tile(const Kernel &k) : sums{} {
    const int across = pieces(k.tokens, tile_tokens), at = k.first_group + group();
    int block = at / across;
    product = find_product(k, tile_rows, block);
    first_token = at % across * tile_tokens;
    first_row = block * tile_rows;
  }

  // Tiles at the edges repeat the last row.
  template <class Type> DEVICE Row row(int runs, int r) const {
    return row_of<Type>(product.weights, runs, least(first_row + r, product.rows - 1));
  }

  DEVICE bool team_has_work(int tokens) const { return first_token + 8 * team() < tokens; }

  DEVICE void store(int tokens) const {
    UNROLL for (int t = 0; t < 8; t++) {
      UNROLL for (int r = 0; r < 4; r++) {
        const int token = first_token + 8 * team() + t, row = first_row + r * lanes + lane();
        if (token < tokens && row < product.rows) product.store(token, row, sums[r][t]);
      }
    }
  }
};
