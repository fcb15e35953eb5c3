#include "attention/forward/cuda/chunks.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "attention/forward/cuda/launch.hpp"

namespace headroom::attention::gpu {

std::string obstacle_to(const Job& job) {
  if (!element_traits(job.type).runs_on_gpu)
    return fmt::format("the GPU takes bf16 and fp16, not {}", element_name(job.type));
  if (const std::int64_t dim = std::max(job.q.dim, job.v.dim); dim > kLargestDim)
    return fmt::format("the GPU takes head sizes up to {}, not {}", kLargestDim, dim);
  return {};
}

bool ChunkedTensors::lies_in_chunks(const Heads& view) {
  // So that it fits in an int as bytes.
  constexpr std::int64_t kLargestTokenStride = (1 << 30) - 1;
  const auto is_whole = [](std::int64_t count, std::int64_t stride) {
    return count <= 1 || stride % kChunkElements == 0;
  };
  return reinterpret_cast<std::uintptr_t>(view.data) % sizeof(uint4) == 0 && view.dim % kChunkElements == 0 &&
         is_whole(view.entries, view.entry_stride) && is_whole(view.tokens, view.token_stride) &&
         is_whole(view.heads, view.head_stride) &&
         (view.tokens <= 1 || view.token_stride <= kLargestTokenStride);
}

HeadsView<void> ChunkedTensors::allocate_like(Heads view) {
  view.dim = round_up(view.dim, kChunkElements);
  const auto count = static_cast<std::size_t>(element_count(view));
  return packed_like(view, count == 0 ? nullptr : copies_.emplace_back(queue_, count).data());
}

HeadsView<void> ChunkedTensors::copy_of(const Heads& view) {
  const HeadsView<void> copy = allocate_like(view);
  copy_heads(view, copy, queue_);
  return copy;
}

void ChunkedTensors::write(HeadsView<void>& view) {
  if (lies_in_chunks(view)) return;
  const HeadsView<void> copy = allocate_like(view);
  outputs_.emplace_back(copy, std::exchange(view, copy));
}

void ChunkedTensors::deliver() const {
  for (const auto& [copy, output] : outputs_) copy_heads(copy, output, queue_);
}

}  // namespace headroom::attention::gpu
