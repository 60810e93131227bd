
// Attention to the filled part of a cache, as an online softmax. A block takes
// a few rows through its range of keys, one key for each thread at a time. For
// the weighted sum, the threads regroup: each takes one packet of columns from
// every `slices`-th value.
namespace cache_attention {

template <typename P>
struct Arguments {
  const typename P::Element *q, *k, *v;
  const u64 *length;
  const typename P::MaskElement *mask;
  float *parts;
};

__device__ __forceinline__ float with_mask(float score, bool allowed) {
  return allowed ? score : minus_infinity();
}

template <typename T>
__device__ __forceinline__ float with_mask(float score, T bias) {
  return score + widen(bias);
}

template <int N, typename T>
__device__ __forceinline__ Packet<T, N> fetch(const T *from) {
  if constexpr (N == 1)
    return {{*from}};
  else
    return load<N>(from);
}

template <typename P>
__device__ __forceinline__ void run(const Arguments<P> &a) {
  constexpr int rows = P::rows, threads = P::threads;
  constexpr int packets = P::value_width / P::value_lanes;
  constexpr int slices = threads / packets;
  __shared__ float queries[rows][P::key_width];
  __shared__ float weights[rows][threads];
  __shared__ float shares[slices][P::value_width];

  const int thread = threadIdx.x;
  const int slice = thread / packets,
            column = thread % packets * P::value_lanes;
  const int part = blockIdx.x % P::parts;
  const int first_row = blockIdx.x / P::parts % P::tiles * rows;
  const int group = blockIdx.x / P::parts / P::tiles % P::groups;
  const int batch = blockIdx.x / P::parts / P::tiles / P::groups;
  // Rows past the last one repeat it.
  int head[rows], query[rows];
#pragma unroll
  for (int r = 0; r < rows; ++r) {
    const int row = minimum<int>(first_row + r, P::served * P::queries - 1);
    head[r] = group * P::served + row % P::served;
    query[r] = row / P::served;
    for (int i = thread; i < P::key_width; i += threads)
      queries[r][i] = widen(a.q[P::q_at(batch, head[r], query[r]) + i]);
  }
  __syncthreads();

  const int length = maximum<i64>(0, minimum<i64>(*a.length, P::capacity));
  const int share = (length + P::parts - 1) / P::parts;
  const int end = minimum<int>((part + 1) * share, length);
  float peak[rows], total[rows], weighted[rows][P::value_lanes] = {};
#pragma unroll
  for (int r = 0; r < rows; ++r) {
    peak[r] = minus_infinity();
    total[r] = 0;
  }

  for (int first = part * share; first < end; first += threads) {
    const int count = minimum<int>(end - first, threads);
    float score[rows] = {}, higher[rows];
    if (thread < count) {
      const auto *key = a.k + P::k_at(batch, group, first + thread);
#pragma unroll 4
      for (int i = 0; i < P::key_width; i += P::key_lanes) {
        const auto packet = fetch<P::key_lanes>(key + i);
#pragma unroll
        for (int r = 0; r < rows; ++r)
#pragma unroll
          for (int k = 0; k < P::key_lanes; ++k)
            score[r] += queries[r][i + k] * widen(packet.lane[k]);
      }
    }
#pragma unroll
    for (int r = 0; r < rows; ++r) {
      score[r] = thread < count ? score[r] * P::scale : minus_infinity();
      if constexpr (P::has_mask)
        if (thread < count)
          score[r] = with_mask(
              score[r],
              a.mask[P::mask_at(batch, head[r], query[r], first + thread)]);
      higher[r] = maximum(peak[r], score[r]);
    }
    // Its barriers also keep the last round's weights until all have read them.
    reduce_group<threads, 1, float, maximum>(higher);
#pragma unroll
    for (int r = 0; r < rows; ++r) {
      const float shift = higher[r] == minus_infinity() ? 0.0F : higher[r];
      const float weight = expf(score[r] - shift);
      const float factor = expf(peak[r] - shift);
      weights[r][thread] = weight;
      peak[r] = higher[r];
      total[r] = total[r] * factor + weight;
#pragma unroll
      for (int k = 0; k < P::value_lanes; ++k)
        weighted[r][k] *= factor;
    }
    __syncthreads();

    if (slice < slices)
#pragma unroll 4
      for (int j = slice; j < count; j += slices) {
        const auto packet = fetch<P::value_lanes>(
            a.v + P::v_at(batch, group, first + j) + column);
#pragma unroll
        for (int r = 0; r < rows; ++r)
#pragma unroll
          for (int k = 0; k < P::value_lanes; ++k)
            weighted[r][k] += weights[r][j] * widen(packet.lane[k]);
      }
  }

  reduce_group<threads, 1, float, sum>(total);
#pragma unroll
  for (int r = 0; r < rows; ++r) {
    if (slice < slices)
#pragma unroll
      for (int k = 0; k < P::value_lanes; ++k)
        shares[slice][column + k] = weighted[r][k];
    __syncthreads();
    if (first_row + r < P::served * P::queries) {
      float *out = a.parts + P::parts_at(batch, head[r], query[r], part);
      for (int i = thread; i < P::value_width; i += threads) {
        float all = 0;
        for (int each = 0; each < slices; ++each)
          all += shares[each][i];
        out[i] = all;
      }
      if (thread == 0) {
        out[P::value_width] = peak[r];
        out[P::value_width + 1] = total[r];
      }
    }
    __syncthreads();
  }
}

} // namespace cache_attention
