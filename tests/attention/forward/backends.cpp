#include "attention/forward/backends.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace headroom::attention {
namespace {

constexpr std::size_t kListedNumbers = 12;

std::string listed(std::span<const std::int32_t> numbers) {
  const bool cut = numbers.size() > kListedNumbers;
  return fmt::format("[{}{}]", fmt::join(cut ? numbers.first(kListedNumbers) : numbers, " "),
                     cut ? " ..." : "");
}

/// Empty when the rows agree.
std::string difference(const AttendBatch& batch, const AttendOutput& answer, const AttendOutput& peer,
                       std::int64_t token, std::int64_t head) {
  constexpr float kLseTolerance = 1e-4F;
  constexpr double kSteps = 3;
  const EntryToken at = token_at(batch.q, token);
  const std::int64_t index = head * token_count(batch.q) + token;
  if (answer.lse != nullptr && answer.lse[index] != peer.lse[index] &&
      !(std::abs(answer.lse[index] - peer.lse[index]) <= kLseTolerance)) {
    return fmt::format("lse is {}, not {}", answer.lse[index], peer.lse[index]);
  }
  const void* row = row_of(batch.type, answer.out, at, head);
  const void* peer_row = row_of(batch.type, peer.out, at, head);
  float largest = 0;
  float error = 0;
  std::int64_t worst = 0;
  for (std::int64_t d = 0; d < batch.v.dim && !std::isnan(error); ++d) {
    const float expected = load_element(batch.type, peer_row, d);
    largest = std::max(largest, std::abs(expected));
    if (const float gap = std::abs(load_element(batch.type, row, d) - expected); !(gap <= error)) {
      error = gap;
      worst = d;
    }
  }
  if (error <=
      kSteps * std::max(element_traits(batch.type).epsilon, element_traits(ElementType::kFloat16).epsilon) *
          largest)
    return {};
  return fmt::format("element {} is {}, not {}", worst, load_element(batch.type, row, worst),
                     load_element(batch.type, peer_row, worst));
}

void poison_padding(ElementType type, const Heads& view, const Packing& packing) {
  for (int sequence = 0; sequence < packing.sequences; ++sequence) {
    const Span real = real_tokens(packing, sequence);
    for (const Span padding :
         {Span{packing.offsets[sequence], real.begin}, Span{real.end, packing.offsets[sequence + 1]}}) {
      poison({static_cast<std::byte*>(writable(row_of(type, view, padding.begin, 0))),
              static_cast<std::size_t>(byte_offset(type, view, padding.size(), 0))});
    }
  }
}

}  // namespace

std::string backend_suffix(const testing::TestParamInfo<Backend>& info) {
  if (!info.param.device.is_gpu()) return "cpu";
  return info.param.portable ? "portable_gpu" : "gpu";
}

std::string describe(const AttendBatch& batch, const AttendOptions& options) {
  std::string text = fmt::format(
      "{}, {} heads on {} of sizes {} and {}, query offsets {} of {} x {}, key offsets {} of {} x {}",
      element_name(batch.type), batch.q.heads, batch.k.heads, batch.q.dim, batch.v.dim,
      listed(batch.cu_seqlens_q), batch.q.entries, batch.q.tokens, listed(batch.cu_seqlens_k),
      batch.k.entries, batch.k.tokens);
  if (!batch.seqlens_q.empty() || !batch.seqlens_k.empty()) {
    text += fmt::format(", lengths {} and {} padded on the {}", listed(batch.seqlens_q),
                        listed(batch.seqlens_k), batch.pads_left ? "left" : "right");
  }
  if (const MaskView& mask = batch.mask; mask.data != nullptr) {
    text += fmt::format(", a {} mask with strides {} {} {} {}",
                        mask.bias_type ? element_name(*mask.bias_type) : "boolean", mask.sequence_stride,
                        mask.head_stride, mask.query_stride, mask.key_stride);
  }
  text += fmt::format(", {} table entries, {} slopes, {} sinks", batch.block_table.size(),
                      batch.alibi_slopes.size(), batch.sinks.size());
  return text + fmt::format(", causal {}, window ({}, {}), softcap {}, scale {}", options.causal,
                            options.window.left, options.window.right, options.softcap,
                            options.scale ? std::to_string(*options.scale) : "default");
}

testing::AssertionResult agree(const AttendBatch& batch, const AttendOutput& answer,
                               const AttendOutput& peer) {
  std::int64_t wrong_rows = 0;
  std::string first;
  std::string last;
  for (std::int64_t token = 0; token < token_count(batch.q); ++token) {
    for (std::int64_t head = 0; head < batch.q.heads; ++head) {
      if (const std::string found = difference(batch, answer, peer, token, head); !found.empty()) {
        last = fmt::format("token {} head {}, where {}", token, head, found);
        if (wrong_rows++ == 0) first = last;
      }
    }
  }
  if (wrong_rows == 0) return testing::AssertionSuccess() << "every row agrees with the peer";
  return testing::AssertionFailure() << fmt::format("{} of {} rows differ from the peer, from {}, to {}",
                                                    wrong_rows, token_count(batch.q) * batch.q.heads, first,
                                                    last);
}

PaddedBatch::PaddedBatch(const BatchShape& room, std::vector<int> seqlens_q, std::vector<int> seqlens_k,
                         bool pads_left)
    : input_(room),
      seqlens_q_(std::move(seqlens_q)),
      seqlens_k_(std::move(seqlens_k)),
      pads_left_(pads_left) {
  const AttendBatch padded = batch();
  const Schedule schedule = schedule_of(padded);
  poison_padding(padded.type, padded.q, schedule.queries);
  poison_padding(padded.type, padded.k, schedule.keys);
  poison_padding(padded.type, padded.v, schedule.keys);
}

AttendBatch PaddedBatch::batch() const {
  AttendBatch batch = input_.batch();
  batch.seqlens_q = seqlens_q_;
  batch.seqlens_k = seqlens_k_;
  batch.pads_left = pads_left_;
  return batch;
}

void OnEveryBackend::SetUp() {
  if (device().is_gpu()) {
    HEADROOM_NEEDS_GPU();
  }
}

std::vector<ElementType> OnEveryBackend::types() {
  if (device().is_gpu()) return {ElementType::kBFloat16, ElementType::kFloat16};
  return {ElementType::kBFloat16, ElementType::kFloat16, ElementType::kFloat32};
}

AttendOptions OnEveryBackend::on_backend(AttendOptions options) {
  options.device = device();
  options.portable = GetParam().portable;
  return options;
}

OutputBuffer OnEveryBackend::answer_to(const AttendBatch& batch, const AttendOptions& options) {
  return answer_on(device(), batch, on_backend(options));
}

testing::AssertionResult OnEveryBackend::is_answer(const AttendBatch& batch, const AttendOutput& output,
                                                   const AttendOptions& options) {
  testing::AssertionResult result = passes(check_answer(batch, output, options));
  if (result) return result;
  result << "\n  " << describe(batch, options);
  if (device().is_gpu()) {
    result << "\n  " << agree(batch, output, answer_on(Device::cpu(), batch, options).output()).message();
  }
  return result;
}

testing::AssertionResult OnEveryBackend::is_right(const AttendBatch& batch, const AttendOptions& options) {
  return is_answer(batch, answer_to(batch, options).output(), options);
}

testing::AssertionResult OnEveryBackend::is_right(const BatchShape& shape) {
  const RandomBatch input(shape);
  const testing::AssertionResult causal = is_right(input.batch(), {.causal = true});
  return causal ? is_right(input.batch()) : causal;
}

}  // namespace headroom::attention
