// A lane's share of a tile of products of 16-bit weights, on compute capability 9.0.
//
// These need no unpacking, so they travel to group memory beside the tokens, in the order of their columns and two
// steps of 64 ahead of the one that is multiplied. Lanes end up with the same results as in matrix_sums.hpp.
#pragma once
#include "halves.hpp"

// Some rows of 16-bit values, `pitch` quads apart.
struct Lines {
  const Quad *first;
  int pitch, count;
};

template <int tile> struct StagedSums {
  static constexpr int rows = 128, threads = 256, step_quads = 8, step_size = (tile + rows) * step_quads, depth = 3;
#if defined(TARGET_sm_90a)
  float at[tile / 2] = {};

  // Eight lanes copy a line. Those past the count keep what they held, and their results are never used.
  // Left to itself, the compiler spends more on these addresses than the tensor cores leave time for.
  struct Copier {
    static constexpr int at_once = threads / step_quads;
    uint64_t from;
    uint32_t to;
    int pitch, left;

    DEVICE Copier(Quad *place, Lines lines, int swizzle)
        : from(__cvta_generic_to_global(lines.first + member() / step_quads * lines.pitch)),
          to(pinned(in_group(place + (member() ^ (swizzle & 7))))), pitch(pinned(lines.pitch)), left(pinned(lines.count - member() / step_quads)) {
      asm volatile("" : "+l"(from));
    }
    template <int lines> DEVICE void start(int place, uint32_t quad) const {
      const uint64_t first = from + uint64_t(quad) * sizeof(Quad);
      UNROLL for (int u = 0; u < lines; u += at_once) {
        asm volatile("{.reg .pred p; .reg .b64 a;\nsetp.gt.s32 p, %0, %1; mad.wide.u32 a, %2, %3, %4; @p cp.async.cg.shared.global [%5], [a], 16;}" ::"r"(left),
                     "r"(u), "r"(pitch), "r"(u * 16), "l"(first), "r"(to + 16 * (place + u * step_quads))
                     : "memory");
      }
    }
  };

#define FIRST_64_SUMS                                                                                                              \
  "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31,%32,%33," \
  "%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define WGMMA(n, other_operands, ...)                                                                                             \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.f16.f16 {" FIRST_64_SUMS other_operands ", 1, 1, 1, 0;"            \
               : EIGHT_SUMS(0), EIGHT_SUMS(8), EIGHT_SUMS(16), EIGHT_SUMS(24), EIGHT_SUMS(32), EIGHT_SUMS(40), EIGHT_SUMS(48), __VA_ARGS__ \
               : "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]), "l"(tokens))
  DEVICE void start_product(const uint32_t (&w)[4], uint64_t tokens) {
    float *s = at;
    if constexpr (tile == 128) {
      WGMMA(128, "}, {%64,%65,%66,%67}, %68", EIGHT_SUMS(56));
    } else {
      WGMMA(160, ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79}, {%80,%81,%82,%83}, %84", EIGHT_SUMS(56), EIGHT_SUMS(64), EIGHT_SUMS(72));
    }
  }

  // Takes steps [first, end). With `precise`, odd ones meet the same weights as the one before, and the second half of the tokens' lines.
  // `meanwhile` is called while the first are on their way.
  template <class Work> DEVICE void add(Quad *own, Lines weights, bool brain_floats, Lines tokens, int precise, int first, int end, Work meanwhile) {
    const Copier of_tokens(own, tokens, member() >> 3), of_weights(own + tile * step_quads, weights, member() >> 4);
    const int my_quad = pinned(member() % step_quads);
    const auto start_step = [&](int step, int place) INLINED {
      const int quad = (step >> precise) * step_quads + my_quad;
      if (step < end) {
        of_tokens.template start<tile>(place, quad + (step & precise) * (tokens.pitch >> 1));
        // Past the end of the row the tokens are zeros, so any weights will do.
        of_weights.template start<rows>(place, least(quad, weights.pitch - 1));
      }
      asm volatile("cp.async.commit_group;" ::: "memory");
    };
    UNROLL for (int i = 0; i < depth - 1; i++) start_step(first + i, i * step_size);
    meanwhile();
    const int my_line = tile + 16 * team() + lane() % 8 * 2 + lane() / 8 % 2, my_place = pinned(my_line * step_quads + (lane() / 16 ^ lane() % 8));
    NO_UNROLL for (int step = first, place = 0, vacant = (depth - 1) * step_size; step < end; step++) {
      asm volatile("cp.async.wait_group %0;\nfence.proxy.async.shared::cta;" ::"n"(depth - 2) : "memory");
      sync_group();
      uint32_t w[step_quads / 2][4];
      UNROLL for (int k = 0; k < step_quads / 2; k++) {
        const Quad loaded = load_blocks<false>(own + place + (my_place ^ 2 * k));
        UNROLL for (int j = 0; j < 4; j++) w[k][j] = loaded[j];
      }
      if (brain_floats) {
        UNROLL for (int i = 0; i < 2 * step_quads; i++) w[i / 4][i % 4] = halves_of_brain_floats(w[i / 4][i % 4]);
      }
      asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
      UNROLL for (int k = 0; k < step_quads / 2; k++) start_product(w[k], swizzled(own + place) + 2 * k);
      asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
      start_step(step + depth - 1, vacant);
      asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
      UNROLL for (int i = 0; i < tile / 2; i++) asm volatile("" : "+f"(at[i]));
      vacant = place;
      place = place == (depth - 1) * step_size ? 0 : place + step_size;
    }
  }

  template <class Use> DEVICE void each(Use use) const {
    UNROLL for (int i = 0; i < tile / 4; i++) use(i / 2 * 8 + lane() % 4 * 2 + i % 2, Float2{at[i / 2 * 4 + i % 2], at[i / 2 * 4 + i % 2 + 2]});
  }
#endif
};
