// A lane's share of a tile of products, for each kind of matrix unit.
//
// A lane unpacks runs of weights into its own registers, which is where the instructions want them, so only the
// tokens pass through group memory: a stage of 128 columns at a time. Each kind defines
//   sharers       the neighbouring lanes that take the runs of a row in turn
//   lane_rows     the neighbouring rows that a lane takes
//   together      the threads that must all multiply, or none
//   Sums<tile>    `staged_at` places a token's quad in a stage, and `add` multiplies by the first tokens of one,
//                 where quad(j) meets the lane's quad j of weights. `each` hands over the results.
#pragma once
#include "matrix.hpp"

constexpr int stage_runs = 4, stage_quads = 4 * stage_runs;

// 32 weights.
struct Halves {
  Quad at[4];
};

#if defined(TARGET_sm_90a)
// Four teams multiply as one, and read the tokens straight from group memory. They meet them in a fixed order,
// so `halve` has dealt the columns out to suit the weights.
constexpr int sharers = 4, lane_rows = 2, together = 128;
constexpr bool fixed_order = true;

// Describes rows of 128 swizzled bytes, eight of which take 1,024. Adding to it moves on by quads.
DEVICE uint64_t swizzled(const Quad *first) { return 1ull << 62 | 64ull << 32 | 1 << 16 | (in_group(first) >> 4 & 0x3fff); }

template <int tile> struct Sums {
  static constexpr int block = 64;
  float at[tile / block][block / 2] = {};

  static DEVICE int staged_at(int token, int quad) { return ((quad >> 3) * tile + token) * 8 + ((quad ^ token) & 7); }
  static DEVICE void await_stage() {
    await_copies();
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }

#define EIGHT_SUMS(i) "+f"(s[i]), "+f"(s[i + 1]), "+f"(s[i + 2]), "+f"(s[i + 3]), "+f"(s[i + 4]), "+f"(s[i + 5]), "+f"(s[i + 6]), "+f"(s[i + 7])
  template <int blocks> DEVICE void add_blocks(const Halves (&w)[lane_rows], const Quad *stage) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    UNROLL for (int k = 0; k < stage_quads / 2; k++) {
      const Quad &a = w[0].at[k / 2], &b = w[1].at[k / 2];
      UNROLL for (int n = 0; n < blocks; n++) {
        float(&s)[block / 2] = at[n];
        asm volatile(
            "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,"
            "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31}, {%32,%33,%34,%35}, %36, 1, 1, 1, 0;"
            : EIGHT_SUMS(0), EIGHT_SUMS(8), EIGHT_SUMS(16), EIGHT_SUMS(24)
            : "r"(a[k % 2]), "r"(b[k % 2]), "r"(a[k % 2 + 2]), "r"(b[k % 2 + 2]), "l"(swizzled(stage) + staged_at(n * block, 2 * k)));
      }
    }
    asm volatile("wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;" ::: "memory");
    UNROLL for (int i = 0; i < blocks * block / 2; i++) asm volatile("" : "+f"(at[i / (block / 2)][i % (block / 2)]));
  }
  template <class QuadOf> DEVICE void add(const Halves (&w)[lane_rows], const Quad *stage, int tokens, QuadOf) {
    tile > block && tokens > block ? add_blocks<tile / block>(w, stage) : add_blocks<1>(w, stage);
  }
  template <class Use> DEVICE void each(Use use) const {
    UNROLL for (int i = 0; i < tile / 4; i++) {
      const float *s = at[i / 16] + i % 16 / 2 * 4 + i % 2;
      use(i / 2 * 8 + lane() % 4 * 2 + i % 2, Float2{s[0], s[2]});
    }
  }
};

#elif defined(__CUDACC__)
constexpr int sharers = 4, lane_rows = 4, together = lanes;
constexpr bool fixed_order = false;

template <int tile> struct Sums {
  float at[tile / 8][lane_rows / 2][4] = {};

  // Lanes that read or write together meet in no bank.
  static DEVICE int staged_at(int token, int quad) { return token * stage_quads + (quad ^ (quad >> 3 << 1) ^ (token & 1) * 5); }
  static DEVICE void await_stage() { await_copies(); }

  // Any columns will do for a step, if both sides have the same.
  template <class QuadOf> DEVICE void add(const Halves (&w)[lane_rows], const Quad *stage, int tokens, QuadOf quad) {
    UNROLL for (int first = 0; first < tile / 8; first += 4) {
      if (first > 0 && 8 * first >= tokens) break;
      UNROLL for (int j = 0; j < 4; j++) {
        UNROLL for (int n = first; n < first + 4; n++) {
          const Quad x = (stage + staged_at(lane() / 4, quad(j)))[8 * n * stage_quads];
          UNROLL for (int i = 0; i < lane_rows; i++) {
            const int m = i % 2, k = i / 2 * 2;
            const Quad &a = w[2 * m].at[j], &b = w[2 * m + 1].at[j];
            multiply_blocks(at[n][m], Quad{a[k], b[k], a[k + 1], b[k + 1]}, x[k], x[k + 1]);
          }
        }
      }
    }
  }
  template <class Use> DEVICE void each(Use use) const {
    UNROLL for (int i = 0; i < tile / 4; i++) {
      const auto &s = at[i / 2];
      use(i / 2 * 8 + lane() % 4 * 2 + i % 2, Float4{s[0][i % 2], s[0][2 + i % 2], s[1][i % 2], s[1][2 + i % 2]});
    }
  }
};

#else
constexpr int sharers = 1, lane_rows = 2, together = lanes;
constexpr bool fixed_order = false;

// One `dpas`, from cl_intel_subgroup_matrix_multiply_accumulate. Each of 8 tokens has its 16 values spread over
// the lanes, in order. A lane gives 16 weights of one row, and gets that row's sums.
using Share = std::conditional_t<lanes == 8, int, short>;
SYCL_EXTERNAL Vector<float, 8> intel_sub_group_f16_f16_matrix_mad_k16(Vector<Share, 8> tokens, Vector<int, 8> weights, Vector<float, 8> sums);

template <int tile> struct Sums {
  Vector<float, 8> at[tile / 8][lane_rows] = {};

  // Sixteen columns of eight tokens lie together, so that one block read fetches them as `dpas` wants them.
  static DEVICE int staged_at(int token, int quad) { return token / 8 * 8 * stage_quads + quad / 2 * 16 + token % 8 * 2 + quad % 2; }
  static DEVICE void await_stage() {}

  template <class QuadOf> DEVICE void add(const Halves (&w)[lane_rows], const Quad *stage, int tokens, QuadOf quad) {
    using Word = std::make_unsigned_t<Share>;
    UNROLL for (int first = 0; first < tile / 8; first += 2) {
      if (first > 0 && 8 * first >= tokens) break;
      UNROLL for (int i = 0; i < 4; i++) {
        const int n = first + i % 2, j = i / 2 * 2;
        const auto *block = (const __attribute__((opencl_local)) Word *)(stage + staged_at(8 * n, quad(j)));
        const auto x = __builtin_bit_cast(Vector<Share, 8>, __spirv_SubgroupBlockReadINTEL<Vector<Word, 8>>(block));
        UNROLL for (int r = 0; r < lane_rows; r++) {
          const auto weights = __builtin_shufflevector(w[r].at[j], w[r].at[j + 1], 0, 1, 2, 3, 4, 5, 6, 7);
          at[n][r] = intel_sub_group_f16_f16_matrix_mad_k16(x, __builtin_bit_cast(Vector<int, 8>, weights), at[n][r]);
        }
      }
    }
  }
  template <class Use> DEVICE void each(Use use) const {
    UNROLL for (int i = 0; i < tile; i++) use(i, Float2{at[i / 8][0][i % 8], at[i / 8][1][i % 8]});
  }
};
#endif
