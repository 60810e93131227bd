
// Attention and its gradients, without the scores ever reaching memory.
//
// A block keeps a tile of one head's rows in shared memory. The other side's
// rows stream past it, and the next tile of them is copied while one is used.
//
//   kernel          keeps      streams    writes
//   forward         q          k, v       output, log_sum_exp
//   query_gradient  q, grad    k, v       q_grad, statistics
//   key_gradients   k, v       q, grad    k_grad, v_grad, scores_grad
//
// A part of a ring has `largest` and `total` in place of `log_sum_exp`.
//
// Each result is summed by one thread, in a fixed order, so runs repeat. The
// parameter P is a struct with the op's sizes, options and layouts, which
// attention_writer.cc writes.

namespace attention {

using namespace tiles;

// What query_gradient finds out about a query, for key_gradients.
struct alignas(16) Statistics {
  float log_sum_exp;
  // Next to a huge mask value, the logarithm in `log_sum_exp` is rounded away.
  // This factor makes the probabilities add up to 1 again.
  float correction;
  // The mean of the probabilities' gradients, under those probabilities.
  float expected;
  float unused;
};

__device__ __forceinline__ Statistics statistics_in(uint4 chunk) {
  return {__uint_as_float(chunk.x), __uint_as_float(chunk.y),
          __uint_as_float(chunk.z)};
}

template <typename P>
struct Arguments {
  using T = typename P::Element;
  T *q, *k, *v, *output, *grad, *q_grad, *k_grad, *v_grad;
  typename P::MaskElement *mask;
  typename P::Document *query_documents, *key_documents;
  // Two numbers for each kSpanRows queries, and likewise for the keys: the
  // other side's rows that may be in their documents.
  u32 *key_spans, *query_spans;
  float *log_sum_exp, *largest, *total, *expected, *statistics, *scores_grad;
  u64 seed;
  // The real sizes of the scores' first dimensions, if these are padded.
  const u64 *sizes;
  u32 stream;
  // Where the shard lies in the whole op: its first query, counted from its
  // first key, and the row-major index of its first score, which counts the
  // random draws.
  int first_query;
  i64 first_score;
  int part_keys;

  // How many keys count.
  __device__ __forceinline__ int keys() const {
    return P::is_part ? part_keys : P::keys;
  }
};

// Takes the place of a part.
template <typename P>
__device__ __forceinline__ void move_to(Arguments<P> &a, i64 query, i64 key,
                                        i64 keys) {
  a.first_query = query - key;
  a.first_score += query * P::draws::row_stride + key;
  a.part_keys = minimum(maximum(keys, i64(0)), i64(P::keys));
}

constexpr int kSpanRows = 64;

// Narrows the streamed rows to those that the spans of the kept ones allow.
template <typename P, typename Spans>
__device__ __forceinline__ void narrow_to_spans(const u32 *spans, u32 batch,
                                                int top, int &begin, int &end) {
  int first = end, last = 0;
#pragma unroll
  for (int i = 0; i < P::kept_rows / kSpanRows; ++i) {
    const int row = minimum(top / kSpanRows + i, Spans::rows - 1);
    const u32 *span = spans + Spans::start(batch, 0) + row * Spans::row_stride;
    first = minimum(first, int(span[0]));
    last = maximum(last, int(span[Spans::column_stride]));
  }
  begin = maximum(begin, first);
  end = minimum(end, last);
}

__device__ __forceinline__ float larger(float a, float b) {
  return fmaxf(a, b);
}

// Scores are held times this. The hardware's exponential has base 2, but a mask
// near the lowest float would overflow.
template <typename P>
constexpr float kUnit = P::adds_mask || P::has_penalty ? 1.0F : 1.44269504F;

template <typename P>
__device__ __forceinline__ float exponential(float score) {
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;"
      : "=f"(y)
      : "f"(score * (1.44269504F / kUnit<P>)));
  return y;
}

// Bit i says whether dropout keeps the score with the index `4 * counter + i`.
template <typename P>
__device__ __forceinline__ u32 draw_four(const Arguments<P> &a, u64 counter) {
  u32 x[4] = {u32(counter), u32(counter >> 32), a.stream, 0};
#pragma unroll
  for (u32 round = 0; round < 10; ++round) {
    const u64 first = u64(x[0]) * 0xD2511F53, second = u64(x[2]) * 0xCD9E8D57;
    x[0] = u32(second >> 32) ^ x[1] ^ (u32(a.seed) + round * 0x9E3779B9U);
    x[1] = u32(second);
    x[2] = u32(first >> 32) ^ x[3] ^ (u32(a.seed >> 32) + round * 0xBB67AE85U);
    x[3] = u32(first);
  }
  u32 kept = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i)
    kept |= u32(i32(x[i]) >= P::keep_from) << i;
  return kept;
}

// One warp's scores of one head: 16 M rows by 8 N columns. The rows are the
// queries, or if Transposed the keys.
template <typename P, int M, int N, bool Transposed>
struct Scores {
  __device__ __forceinline__ int query_at(int m, int n, int c) const {
    return query + (Transposed ? column_of(n, c % 2) : row_of(m, c / 2));
  }

  __device__ __forceinline__ int key_at(int m, int n, int c) const {
    return key + (Transposed ? row_of(m, c / 2) : column_of(n, c % 2));
  }

  // Whether no query can see any key, here and in the warps that multiply
  // together with this one.
  __device__ __forceinline__ bool is_hidden() const {
    constexpr int kRows = kWarpsTogether * 16 * M;
    const int position = a.first_query + (Transposed ? query : query & -kRows);
    const int first_key = Transposed ? key & -kRows : key;
    const int queries = Transposed ? kQueries : kRows;
    const int keys = Transposed ? kRows : kKeys;
    return P::skips_tiles && (first_key > position + queries - 1 ||
                              position - (first_key + keys - 1) >= P::window);
  }

  // Turns the products of queries and keys into scores.
  __device__ __forceinline__ void finish(Fragments<M, N> &x) const {
    const int position = a.first_query + query;
    const bool is_inside =
        query + kQueries <= P::queries && key + kKeys <= a.keys() &&
        (!P::causal || (key + kKeys - 1 <= position &&
                        position + kQueries - 1 - key < P::window));
    if (is_inside)
      finish<false>(x);
    else
      finish<true>(x);
  }

  // Whether dropout keeps each of the thread's elements, in a word for each 64
  // columns. The bits are in the order in which `draw` can move them together.
  struct Kept {
    __device__ __forceinline__ bool at(int m, int n, int c) const {
      const int place = Transposed ? 8 * (c / 2) + 2 * (n % 4)
                                   : 8 * (n % 2) + 4 * (n / 2 % 2) + c / 2 * 2;
      return !P::has_dropout ||
             words[m][n / 8] >> (16 * (n / 4 % 2) + place + c % 2) & 1;
    }

    u32 words[M][(N + 7) / 8];
  };

  // A thread draws for runs of 16 keys, since Philox gives adjacent keys' bits
  // together, and then the warp hands the bits to those who need them.
  __device__ __forceinline__ Kept draw() const {
    Kept kept = {};
    if constexpr (P::has_dropout) {
#pragma unroll
      for (int m = 0; m < M; ++m)
#pragma unroll
        for (int n = 0; n < N; n += 8)
          kept.words[m][n / 8] = hand_out(draw_runs(m, 8 * n));
    }
    return kept;
  }

  const Arguments<P> &a;
  u32 batch;
  int head, query, key;

private:
  static constexpr int kQueries = Transposed ? 8 * N : 16 * M;
  static constexpr int kKeys = Transposed ? 16 * M : 8 * N;

  template <bool AtEdge>
  __device__ __forceinline__ void finish(Fragments<M, N> &x) const {
    for_each_element<M, N>([&](int m, int n, int c) {
      const int i = query_at(m, n, c), j = key_at(m, n, c);
      const int distance = a.first_query + i - j;
      const bool exists = !AtEdge || (i < P::queries && j < a.keys());
      bool visible =
          !AtEdge || !P::causal || (distance >= 0 && distance < P::window);
      float score = x[m][n][c] * (P::scale * kUnit<P>);
      if constexpr (P::has_mask) {
        using Mask = typename P::mask;
        const i64 at = Mask::start(batch, head) + i * Mask::row_stride +
                       j * Mask::column_stride;
        if constexpr (P::adds_mask)
          score += exists ? widen(a.mask[at]) : 0;
        else
          visible &= exists && a.mask[at];
      }
      if constexpr (P::has_documents)
        visible &= share_a_document<AtEdge>(i, j);
      if (!visible)
        score = P::has_penalty ? score + P::penalty : minus_infinity();
      x[m][n][c] = exists ? score : minus_infinity();
    });
  }

  // Rows beyond the end read the last one, so that loads need no condition and
  // a thread's elements can share them.
  template <bool AtEdge>
  __device__ __forceinline__ bool share_a_document(int i, int j) const {
    using Queries = typename P::query_documents;
    using Keys = typename P::key_documents;
    if (AtEdge)
      i = minimum(i, P::queries - 1), j = minimum(j, P::keys - 1);
    return a.query_documents[Queries::start(batch, 0) +
                             i * Queries::row_stride] ==
           a.key_documents[Keys::start(batch, 0) + j * Keys::column_stride];
  }

  // The 16 rows from 16 m on have up to 64 runs in the 64 columns from `first`
  // on. This thread's are the one with its lane's number, in the low half, and
  // the one 32 later.
  __device__ __forceinline__ u32 draw_runs(int m, int first) const {
    using Draws = typename P::draws;
    u32 runs = 0;
#pragma unroll 1
    for (int run = threadIdx.x % 32; run < minimum(8 * N, 64); run += 32) {
      const int i = query + (Transposed ? first + run : 16 * m + run % 16);
      const int j = key + (Transposed ? 16 * m : first + run / 16 * 16);
      const i64 row =
          a.first_score + Draws::start(batch, head) + i * Draws::row_stride;
      const u64 index = P::real_index(row, a.sizes) + j;
      constexpr bool aligned =
          P::keys % 4 == 0 && !P::has_padded_keys && !P::is_part;
      u32 bits = 0;
#pragma unroll
      for (int quad = 0; quad < (aligned ? 4 : 5); ++quad)
        bits |= draw_four(a, index / 4 + quad) << 4 * quad;
      runs |= (bits >> (aligned ? 0 : index % 4) & 0xFFFF) << run / 32 * 16;
    }
    return runs;
  }

  // Collects this thread's bits of the warp's runs, as a word of Kept.
  static __device__ __forceinline__ u32 hand_out(u32 runs) {
    u32 word = 0;
    if constexpr (Transposed) {
#pragma unroll
      for (int i = 0; i < minimum(2 * N, 8); ++i) {
        const u32 bits = __shfl_sync(~0U, runs, column_of(i / 2, i % 2));
        word |= (bits >> row_of(0, 0) & 0x01010101) << i;
      }
    } else {
#pragma unroll
      for (int i = 0; i < minimum(N, 4); ++i) {
        const u32 bits = __shfl_sync(~0U, runs, row_of(i / 2, i % 2));
        word |= (bits >> column_of(0, 0) & 0x03030303) << 2 * i;
      }
    }
    return word;
  }
};

// The sizes that all three kernels derive from P, and a block's place.
template <typename P, int Kept, int Heads>
struct Block {
  using T = typename P::Element;
  static constexpr int M = P::kept_rows / (16 * kWarps);
  static constexpr int N = P::streamed_rows / 8;
  static constexpr int kTiles = (Kept + P::kept_rows - 1) / P::kept_rows;

  using KeptKeyTile = Tile<P::kept_rows, P::key_width>;
  using KeptValueTile = Tile<P::kept_rows, P::value_width>;
  using KeyTile = Tile<P::streamed_rows, P::key_width>;
  using ValueTile = Tile<P::streamed_rows, P::value_width>;
  static constexpr int kStageChunks = KeyTile::kChunks + ValueTile::kChunks;
  static constexpr int kFirstStage = P::shared_bytes / 16 - 2 * kStageChunks;

  static __device__ __forceinline__ KeyTile key_stage(int step) {
    return {kFirstStage + step % 2 * kStageChunks};
  }

  static __device__ __forceinline__ ValueTile value_stage(int step) {
    return {key_stage(step).start + KeyTile::kChunks};
  }

  // Under a causal mask tiles differ in length, and a long one must not start
  // last. So a section of heads takes its tiles in step. What it streams stays
  // in the cache meanwhile.
  static constexpr int kSection = P::section_heads;
  const int part = blockIdx.x % P::parts;
  const int tile = blockIdx.x / P::parts / kSection % kTiles;
  const u32 batch_and_head =
      blockIdx.x / P::parts / kSection / kTiles * kSection +
      blockIdx.x / P::parts % kSection;
  const int head = batch_and_head % Heads;
  const u32 batch = batch_and_head / Heads;
  const int warp_row = threadIdx.x / 32 * 16 * M;
};

// Streams the keys and values that the block's queries can see. `use` gets the
// warp's Scores and the two tiles.
template <typename P, typename B, typename Use>
__device__ __forceinline__ void stream_keys(const Arguments<P> &a,
                                            const B &block, int top, Use use) {
  int begin = 0, end = a.keys();
  if constexpr (P::skips_tiles) {
    begin = maximum(a.first_query + top - P::window + 1, 0);
    end = minimum(a.first_query + top + P::kept_rows, end);
  }
  if constexpr (P::skips_documents)
    narrow_to_spans<P, typename P::key_spans>(a.key_spans, block.batch, top,
                                              begin, end);
  begin -= begin % P::streamed_rows;
  const int group = block.head / (P::heads / P::groups);
  auto start = [&](int key, int step) {
    if (key >= end)
      return;
    fetch<typename P::k>(B::key_stage(step),
                         a.k + P::k::start(block.batch, group), key);
    fetch<typename P::v>(B::value_stage(step),
                         a.v + P::v::start(block.batch, group), key);
  };
  start(begin, 0);
#pragma unroll 1
  for (int key = begin, step = 0; key < end; key += P::streamed_rows, ++step) {
    finish_copies();
    start(key + P::streamed_rows, step + 1);
    const Scores<P, B::M, B::N, false> scores = {a, block.batch, block.head,
                                                 top + block.warp_row, key};
    if (!scores.is_hidden())
      use(scores, B::key_stage(step), B::value_stage(step));
  }
  finish_copies();
}

// A query's element of a tensor that has one for each.
template <typename Layout, typename B>
__device__ __forceinline__ float &of_query(float *all, const B &block,
                                           int row) {
  return all[Layout::start(block.batch, block.head) + row * Layout::row_stride];
}

template <typename P>
__device__ __forceinline__ void forward(const Arguments<P> &a) {
  using B = Block<P, P::queries, P::heads>;
  using T = typename B::T;
  constexpr int M = B::M, N = B::N, E = P::value_width / 8;
  static_assert(B::KeptKeyTile::kChunks <= B::kFirstStage &&
                B::KeptValueTile::kChunks * 16 <= P::shared_bytes);
  const B block;
  // Under a causal mask the last queries take longest, so they start first.
  const int top = (B::kTiles - 1 - block.tile) * P::kept_rows;
  const typename B::KeptKeyTile q = {0};
  fetch<typename P::q>(q, a.q + P::q::start(block.batch, block.head), top);

  // Each row's sums are relative to its largest score so far.
  Fragments<M, E> output = {};
  float largest[M][2], total[M][2] = {};
  for_each_row<M>([&](int m, int h) { largest[m][h] = minus_infinity(); });

  stream_keys(a, block, top,
              [&](const Scores<P, M, N, false> &scores, typename B::KeyTile k,
                  typename B::ValueTile v) {
                Fragments<M, N> x;
                const auto kept =
                    multiply_beside([&] { multiply_rows<T>(x, q, k); },
                                    [&] { return scores.draw(); });
                finish_products(x);
                scores.finish(x);
                for_each_row<M>([&](int m, int h) {
                  float most = largest[m][h];
#pragma unroll
                  for (int i = 0; i < 2 * N; ++i)
                    most = larger(most, x[m][i / 2][2 * h + i % 2]);
                  most = reduce_row<larger>(most);
                  const float shift = most == minus_infinity() ? 0 : most;
                  const float decay = exponential<P>(largest[m][h] - shift);
                  largest[m][h] = most;
                  total[m][h] *= decay;
#pragma unroll
                  for (int i = 0; i < 2 * E; ++i)
                    output[m][i / 2][2 * h + i % 2] *= decay;
#pragma unroll
                  for (int i = 0; i < 2 * N; ++i) {
                    const int n = i / 2, c = 2 * h + i % 2;
                    const float weight = exponential<P>(x[m][n][c] - shift);
                    total[m][h] += weight;
                    x[m][n][c] = kept.at(m, n, c) ? weight : 0;
                  }
                });
                accumulate<T>(output, x, v, 0);
                finish_products(output);
              });

  for_each_row<M>([&](int m, int h) {
    const float whole = reduce_row<sum<float>>(total[m][h]);
    const float if_empty =
        P::empty_rows_are_nan && !P::is_part ? __uint_as_float(~0U) : 0;
    const float factor = whole == 0 ? if_empty : P::dropout_factor / whole;
#pragma unroll
    for (int i = 0; i < 2 * E; ++i)
      output[m][i / 2][2 * h + i % 2] *= factor;
    const int row = top + block.warp_row + row_of(m, h);
    if (threadIdx.x % 4 != 0 || row >= P::queries)
      return;
    const float most = largest[m][h] / kUnit<P>;
    if constexpr (P::is_part) {
      of_query<typename P::largest>(a.largest, block, row) = most;
      of_query<typename P::total>(a.total, block, row) = whole;
    } else {
      of_query<typename P::log_sum_exp>(a.log_sum_exp, block, row) =
          whole == 0 ? if_empty : most + logf(whole);
    }
  });
  write_out<typename P::output>(a.output +
                                    P::output::start(block.batch, block.head),
                                top, 0, output, typename B::KeptValueTile{0});
}

template <typename P>
__device__ __forceinline__ Statistics *
statistics_of(const Arguments<P> &a, u32 batch, int head, int query) {
  return reinterpret_cast<Statistics *>(a.statistics +
                                        P::statistics::start(batch, head)) +
         query;
}

// The product of a row of the output and its gradient.
template <typename P>
__device__ __forceinline__ float find_expected(const Arguments<P> &a, u32 batch,
                                               int head, int query) {
  using T = typename P::Element;
  float expected = 0;
#pragma unroll(P::output::aligned &&P::grad::aligned ? 4 : 1)
  for (int first = 0; first < P::value_width / 8; first += 4) {
    const int chunk = first + threadIdx.x % 4;
    const uint4 output = load_chunk<typename P::output>(
        a.output + P::output::start(batch, head), query, chunk);
    const uint4 grad = load_chunk<typename P::grad>(
        a.grad + P::grad::start(batch, head), query, chunk);
#pragma unroll
    for (int k = 0; k < 8; ++k)
      expected +=
          widen(element_of<T>(output, k)) * widen(element_of<T>(grad, k));
  }
  return reduce_row<sum<float>>(expected);
}

template <typename P>
__device__ __forceinline__ void query_gradient(const Arguments<P> &a) {
  using B = Block<P, P::queries, P::heads>;
  using T = typename B::T;
  constexpr int M = B::M, N = B::N, D = P::key_width / 8;
  static_assert(B::KeptKeyTile::kChunks + B::KeptValueTile::kChunks <=
                B::kFirstStage);
  const B block;
  const int top = (B::kTiles - 1 - block.tile) * P::kept_rows;
  const typename B::KeptKeyTile q = {0};
  const typename B::KeptValueTile grad = {B::KeptKeyTile::kChunks};
  fetch<typename P::q>(q, a.q + P::q::start(block.batch, block.head), top);
  fetch<typename P::grad>(
      grad, a.grad + P::grad::start(block.batch, block.head), top);

  float shift[M][2], expected[M][2], total[M][2] = {};
  for_each_row<M>([&](int m, int h) {
    const int row = top + block.warp_row + row_of(m, h);
    shift[m][h] = expected[m][h] = 0;
    if constexpr (!P::is_part) {
      if (row < P::queries)
        shift[m][h] = kUnit<P> * of_query<typename P::log_sum_exp>(
                                     a.log_sum_exp, block, row);
      expected[m][h] = find_expected(a, block.batch, block.head, row);
    } else if (row < P::queries) {
      shift[m][h] =
          kUnit<P> * of_query<typename P::largest>(a.largest, block, row);
      expected[m][h] = of_query<typename P::expected>(a.expected, block, row);
    }
  });

  Fragments<M, D> q_grad = {};
  stream_keys(a, block, top,
              [&](const Scores<P, M, N, false> &scores, typename B::KeyTile k,
                  typename B::ValueTile v) {
                Fragments<M, N> x, x_grad;
                const auto kept = multiply_beside(
                    [&] {
                      multiply_rows<T>(x, q, k);
                      multiply_rows<T>(x_grad, grad, v);
                    },
                    [&] { return scores.draw(); });
                finish_products(x, x_grad);
                scores.finish(x);
                for_each_element<M, N>([&](int m, int n, int c) {
                  const float p = exponential<P>(x[m][n][c] - shift[m][c / 2]);
                  const float p_grad = kept.at(m, n, c) ? x_grad[m][n][c] : 0;
                  total[m][c / 2] += p;
                  x_grad[m][n][c] =
                      p * (p_grad * P::dropout_factor - expected[m][c / 2]);
                });
                accumulate<T>(q_grad, x_grad, k, 0);
                finish_products(q_grad);
              });

  for_each_row<M>([&](int m, int h) {
    const int row = top + block.warp_row + row_of(m, h);
    float whole = 0;
    if constexpr (!P::is_part)
      whole = reduce_row<sum<float>>(total[m][h]);
    else if (row < P::queries)
      whole = of_query<typename P::total>(a.total, block, row);
    const float correction = whole == 0 ? 0 : 1 / whole;
#pragma unroll
    for (int i = 0; i < 2 * D; ++i)
      q_grad[m][i / 2][2 * h + i % 2] *= correction * P::scale;
    if (threadIdx.x % 4 == 0 && row < P::queries)
      *statistics_of(a, block.batch, block.head,
                     row) = {shift[m][h], correction, expected[m][h], 0};
  });
  write_out<typename P::q_grad>(
      a.q_grad + P::q_grad::start(block.batch, block.head), top, 0, q_grad, q);
}

// Wide heads' gradients do not fit in the registers together, so each of
// `P::parts` blocks makes some of their columns.
template <typename P>
__device__ __forceinline__ void key_gradients(const Arguments<P> &a) {
  using B = Block<P, P::keys, P::groups>;
  using T = typename B::T;
  constexpr int M = B::M, N = B::N, kShared = P::heads / P::groups;
  constexpr int kKeyPart = P::key_width / P::parts;
  constexpr int kValuePart = P::value_width / P::parts;
  // Each stage also has a chunk for each of its queries' statistics.
  constexpr int kFirstStatistics = B::kFirstStage - 2 * P::streamed_rows;
  static_assert(B::KeptKeyTile::kChunks + B::KeptValueTile::kChunks <=
                kFirstStatistics);
  auto statistics_stage = [](int step) {
    return shared_memory + kFirstStatistics + step % 2 * P::streamed_rows;
  };
  const B block;
  const int top = block.tile * P::kept_rows;
  const typename B::KeptKeyTile k = {0};
  const typename B::KeptValueTile v = {B::KeptKeyTile::kChunks};
  fetch<typename P::k>(k, a.k + P::k::start(block.batch, block.head), top);
  fetch<typename P::v>(v, a.v + P::v::start(block.batch, block.head), top);

  // The queries that can see these keys, for each head that shares them.
  int begin = 0, end = P::queries;
  if constexpr (P::skips_tiles) {
    begin = maximum(top - a.first_query, 0);
    end = minimum(top + P::kept_rows - 1 + P::window - a.first_query, end);
  }
  if constexpr (P::skips_documents)
    narrow_to_spans<P, typename P::query_spans>(a.query_spans, block.batch, top,
                                                begin, end);
  const bool sees_any =
      begin < end && (!P::is_part || P::has_scores_grad || top < a.keys());
  begin -= begin % P::streamed_rows;
  const int last_head = (block.head + 1) * kShared - 1;
  int head = block.head * kShared, query = begin;
  auto start = [&](int step) {
    fetch<typename P::q>(B::key_stage(step),
                         a.q + P::q::start(block.batch, head), query);
    fetch<typename P::grad>(B::value_stage(step),
                            a.grad + P::grad::start(block.batch, head), query);
    if (threadIdx.x < P::streamed_rows) {
      const int row = query + threadIdx.x;
      const bool exists = row < P::queries;
      copy_async(statistics_stage(step) + threadIdx.x,
                 statistics_of(a, block.batch, head, exists ? row : 0),
                 exists ? 16 : 0);
    }
  };
  if (sees_any)
    start(0);

  Fragments<M, kKeyPart / 8> k_grad = {};
  Fragments<M, kValuePart / 8> v_grad = {};
#pragma unroll 1
  for (int step = 0; sees_any && head <= last_head; ++step) {
    const Scores<P, M, N, true> scores = {a, block.batch, head, query,
                                          top + block.warp_row};
    query += P::streamed_rows;
    if (query >= end)
      query = begin, ++head;
    finish_copies();
    if (head <= last_head)
      start(step + 1);
    if (scores.is_hidden())
      continue;

    Fragments<M, N> x, x_grad;
    const auto kept = multiply_beside(
        [&] {
          multiply_rows<T>(x, k, B::key_stage(step));
          multiply_rows<T>(x_grad, v, B::value_stage(step));
        },
        [&] { return scores.draw(); });
    finish_products(x, x_grad);
    scores.finish(x);
    for_each_element<M, N>([&](int m, int n, int c) {
      const Statistics row =
          statistics_in(statistics_stage(step)[column_of(n, c % 2)]);
      const float p =
          exponential<P>(x[m][n][c] - row.log_sum_exp) * row.correction;
      const float p_grad = kept.at(m, n, c) ? x_grad[m][n][c] : 0;
      x[m][n][c] = kept.at(m, n, c) ? p : 0;
      x_grad[m][n][c] = p * (p_grad * P::dropout_factor - row.expected);
      if constexpr (P::has_scores_grad) {
        using Out = typename P::scores_grad;
        const int i = scores.query_at(m, n, c), j = scores.key_at(m, n, c);
        if (i < P::queries && j < P::keys && block.part == 0)
          a.scores_grad[Out::start(block.batch, scores.head) +
                        i * Out::row_stride + j * Out::column_stride] =
              x_grad[m][n][c];
      }
    });
    accumulate<T>(v_grad, x, B::value_stage(step), block.part * kValuePart);
    accumulate<T>(k_grad, x_grad, B::key_stage(step), block.part * kKeyPart);
    finish_products(v_grad, k_grad);
  }
  finish_copies();
  for_each_element<M, kKeyPart / 8>(
      [&](int m, int n, int c) { k_grad[m][n][c] *= P::scale; });
  for_each_element<M, kValuePart / 8>(
      [&](int m, int n, int c) { v_grad[m][n][c] *= P::dropout_factor; });

  write_out<typename P::k_grad>(
      a.k_grad + P::k_grad::start(block.batch, block.head), top,
      block.part * kKeyPart, k_grad, Tile<P::kept_rows, kKeyPart>{k.start});
  write_out<typename P::v_grad>(
      a.v_grad + P::v_grad::start(block.batch, block.head), top,
      block.part * kValuePart, v_grad, Tile<P::kept_rows, kValuePart>{v.start});
}

} // namespace attention
