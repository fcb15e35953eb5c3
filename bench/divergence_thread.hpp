// The work of one thread in the divergence study, which the host can run too.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "attention/forward/job.hpp"
#include "base/host_device.hpp"
#include "divergence_order.hpp"

namespace headroom::bench {

/// Small enough for a query and its output to stay in one thread's registers.
constexpr int kStudyDim = 64;

struct StudyRow {
  float values[kStudyDim];
};

struct StudyAnswer {
  StudyRow out;
  float lse;
};

/// Widens a BF16 row that starts on a 16-byte boundary.
HEADROOM_HOST_DEVICE inline StudyRow load_row(const attention::Heads& view, int token, int head) {
  struct alignas(16) Packed {
    std::uint32_t pairs[kStudyDim / 2];
  } packed;
  const auto* source =
      static_cast<const std::uint16_t*>(view.data) + token * view.token_stride + head * view.head_stride;
#ifdef __CUDA_ARCH__
  packed = *reinterpret_cast<const Packed*>(source);  // memcpy would load it byte by byte.
#else
  std::memcpy(&packed, source, sizeof packed);
#endif
  StudyRow row;
  for (int d = 0; d < kStudyDim; ++d) {
    const std::uint32_t bits = d % 2 == 0 ? packed.pairs[d / 2] << 16U : packed.pairs[d / 2] & 0xffff0000U;
    std::memcpy(&row.values[d], &bits, sizeof bits);
  }
  return row;
}

/// An online softmax that tests the mask at each of `longest` keys. The answer for padding means nothing.
HEADROOM_HOST_DEVICE inline StudyAnswer attend_query(const attention::Job& job, Query query, int head,
                                                     int longest) {
  const StudyRow q = load_row(job.q, query.token, head);
  StudyRow sum{};
  float peak = -INFINITY;
  float total = 0;
  for (int key = 0; key < longest; ++key) {
    if (key >= query.keys) continue;
    const StudyRow k = load_row(job.k, query.first_key + key, head);
    float score = 0;
    for (int d = 0; d < kStudyDim; ++d) score = fmaf(q.values[d], k.values[d], score);
    score *= job.scores.scale;
    const float new_peak = fmaxf(peak, score);
    const float kept = expf(peak - new_peak);
    const float weight = expf(score - new_peak);
    const StudyRow v = load_row(job.v, query.first_key + key, head);
    for (int d = 0; d < kStudyDim; ++d) sum.values[d] = fmaf(weight, v.values[d], kept * sum.values[d]);
    total = fmaf(kept, total, weight);
    peak = new_peak;
  }
  const float inverse = 1 / total;
  for (float& value : sum.values) value *= inverse;
  return {.out = sum, .lse = peak + logf(total)};
}

}  // namespace headroom::bench
