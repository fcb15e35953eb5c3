#include "attention/forward/cpu/mask_summary.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "attention/forward/cpu/schedule.hpp"

namespace headroom::attention::cpu {
namespace {

constexpr int kCellQueries = 16;

/// Compares bits, which the compiler does a vector at a time for any type. A Word of one byte is a boolean.
template <class Word>
int kind_of_run(const MaskView& mask, std::int64_t first, int count, Word hidden) {
  const auto* bytes = static_cast<const std::byte*>(mask.data) + first * sizeof(Word);
  Word shown = 0;
  Word changed = 0;
  const auto scan = [&](std::int64_t stride) {
    for (int key = 0; key < count; ++key) {
      Word entry = 0;
      std::memcpy(&entry, bytes + key * stride * sizeof(Word), sizeof(Word));
      shown |= entry ^ hidden;
      changed |=
          static_cast<Word>(sizeof(Word) == 1 ? entry == 0 : entry << 1U);  // A bias of -0 adds nothing.
    }
  };
  mask.key_stride == 1 ? scan(1) : scan(mask.key_stride);
  return (shown != 0 ? kOpen : 0) | (changed != 0 ? kHidden : 0);
}

int kind_of_run(const MaskView& mask, std::int64_t first, int count) {
  if (!mask.bias_type) return kind_of_run(mask, first, count, std::uint8_t{0});
  switch (*mask.bias_type) {
    case ElementType::kBFloat16:
      return kind_of_run(mask, first, count, to_bfloat16(-HUGE_VALF));
    case ElementType::kFloat16:
      return kind_of_run(mask, first, count, to_float16(-HUGE_VALF));
    case ElementType::kFloat32:
      break;
  }
  return kind_of_run(mask, first, count, std::bit_cast<std::uint32_t>(-HUGE_VALF));
}

}  // namespace

MaskSummary::MaskSummary(const Job& job, int threads) {
  constexpr std::int64_t kWorthThreads = 256;
  const MaskView& mask = job.mask;
  if (mask.data == nullptr) return;
  if (mask.sequence_stride != 0) sequences_ = job.q.entries;
  if (mask.head_stride != 0) key_heads_ = job.k.heads;
  if (mask.query_stride != 0) strips_ = ceil_div(job.q.tokens, kCellQueries);
  blocks_ = ceil_div(job.k.tokens, kBlockKeys);
  const std::int64_t strips = sequences_ * key_heads_ * strips_;
  cells_ = {static_cast<std::size_t>(strips * blocks_), "the summary of a mask"};
#pragma omp parallel for schedule(dynamic, 4) num_threads(threads) if (strips * blocks_ > kWorthThreads)
  for (std::int64_t strip = 0; strip < strips; ++strip) summarise_strip(job, strip);
}

void MaskSummary::summarise_strip(const Job& job, std::int64_t strip) const {
  const MaskView& mask = job.mask;
  const auto sequence = static_cast<int>(strip / strips_ / key_heads_);
  const std::int64_t first_head = strip / strips_ % key_heads_ * job.group;
  const auto first_query = static_cast<int>(strip % strips_ * kCellQueries);
  const int heads = mask.head_stride == 0 ? 1 : job.group;
  const int queries = mask.query_stride == 0 ? 1 : clamped(job.q.tokens - first_query, 0, kCellQueries);
  std::uint8_t* cells = cells_.data() + strip * blocks_;
  for (int row = 0; row < heads * queries; ++row) {
    const std::int64_t offset =
        mask_offset(mask, {sequence, first_query + row % queries}, first_head + row / queries);
    for (std::int64_t block = 0; block < blocks_; ++block) {
      // So of a dense bias only one row in each cell is read.
      if (cells[block] == kMixed) continue;
      const std::int64_t key = block * kBlockKeys;
      cells[block] |=
          kind_of_run(mask, offset + key * mask.key_stride, clamped(job.k.tokens - key, 0, kBlockKeys));
    }
  }
}

MaskKind MaskSummary::kind_of(int sequence, int key_head, Span queries, int key) const {
  if (blocks_ == 0) return kOpen;
  const std::int64_t origin =
      ((sequences_ == 1 ? 0 : sequence) * key_heads_ + (key_heads_ == 1 ? 0 : key_head)) * strips_;
  if (strips_ == 1) queries = {0, 1};
  int kind = 0;
  for (int strip = queries.begin / kCellQueries; strip <= (queries.end - 1) / kCellQueries; ++strip)
    kind |= cells_.data()[(origin + strip) * blocks_ + key / kBlockKeys];
  return static_cast<MaskKind>(kind);
}

}  // namespace headroom::attention::cpu
