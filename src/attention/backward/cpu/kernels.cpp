// Runs a backward pass on the CPU's threads: the shares of dQ, dK and dV, then the bias and the sinks.
#include "attention/backward/kernels.hpp"

#include <omp.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <vector>

#include "attention/backward/cpu/schedule.hpp"
#include "attention/backward/cpu/tile_kernel.hpp"
#include "attention/forward/cpu/watch.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom::attention::cpu {
namespace {

/// One thread sums the bias's gradient for so many queries at a time.
constexpr int kBiasQueries = 64;

class BackwardRun {
 public:
  BackwardRun(const BackwardJob& job, const Execution& execution)
      : job_(job),
        plan_(plan_shares(job)),
        threads_(execution.threads),
        mask_(job, threads_),
        watch_(execution, total_cost()),
        should_stop_([this] { return watch_.should_stop(); }),
        context_{job, mask_, nullptr, should_stop_},
        deltas_(job.d_sinks == nullptr ? 0 : token_count(job.q) * job.q.heads, "the gradient of the sinks") {}

  void run() {
    clear_unused_keys();
    run_shares();
    if (job_.d_bias.data != nullptr) sum_bias();
    watch_.rethrow();
    if (job_.d_sinks != nullptr) sum_sinks();
  }

 private:
  [[nodiscard]] double total_cost() const {
    double cost = 0;
    for (const Share& share : plan_.shares) cost += share.cost * static_cast<double>(job_.k.heads);
    return cost;
  }

  /// Calls `work(item, memory)`, where the memory is the thread's own: the kernel's scratch, then `floats`
  /// more.
  void share_out(std::int64_t items, std::int64_t floats, const auto& work) {
    const int threads = clamped(items, 1, threads_);
    const std::size_t each = scratch_floats_ + round_up(floats, 16);
    const HostBuffer<float> memory(threads * each, "the tiles of attention's gradients");
#pragma omp parallel for schedule(dynamic) num_threads(threads)
    for (std::int64_t item = 0; item < items; ++item) {
      if (!should_stop_()) work(item, memory.data() + omp_get_thread_num() * each);
    }
  }

  void clear_keys(int entry, Span tokens) const {
    for (int token = tokens.begin; token < tokens.end; ++token) {
      for (std::int64_t head = 0; head < job_.k.heads; ++head) {
        for (const HeadsView<void>* view : {&job_.dk, &job_.dv})
          std::memset(row_of(job_.type, *view, {entry, token}, head), 0,
                      view->dim * element_bytes(job_.type));
      }
    }
  }

  void clear_unused_keys() const {
    const Packing& keys = job_.schedule.keys;
    for (int sequence = 0; sequence < keys.sequences; ++sequence) {
      const Span all = all_tokens(keys, sequence);
      const Span real = real_tokens(keys, sequence);
      for (const Span padding : {Span{all.begin, real.begin}, Span{real.end, all.end}})
        clear_keys(locate(keys, sequence, 0).entry, padding);
    }
    if (keys.is_packed && job_.k.entries > 0) clear_keys(0, {keys.offsets[keys.sequences], keys.tokens});
    for (int entry = keys.is_packed ? 1 : keys.sequences; entry < job_.k.entries; ++entry)
      clear_keys(entry, {0, keys.tokens});
  }

  void run_shares() {
    const std::int64_t heads = job_.k.heads;
    int most_keys = 0;
    for (const Share& share : plan_.shares)
      most_keys = std::max(most_keys, share.first_partial < 0 ? share.keys.size() : 0);
    const HostBuffer<float> partials(plan_.partial_floats * heads, "the sums of attention's gradients");
    const auto partials_of = [&](std::int64_t item) {
      return partials.data() + item % heads * plan_.partial_floats;
    };
    share_out(std::ssize(plan_.shares) * heads, KeySums::floats_for(job_, most_keys),
              [&](std::int64_t item, float* memory) {
                const Share& share = plan_.shares[item / heads];
                const auto key_head = static_cast<int>(item % heads);
                const bool is_whole = share.first_partial < 0;
                const KeySums sums(
                    job_, share.keys,
                    is_whole ? memory + scratch_floats_ : partials_of(item) + share.first_partial);
                if (is_whole) std::fill_n(sums.dk, KeySums::floats_for(job_, share.keys.size()), 0.0F);
                for (const Tile& tile : share.tiles) {
                  differentiate_tile(job_, context_, tile, key_head, sums,
                                     job_.d_sinks == nullptr ? nullptr : deltas_.data(), memory);
                  watch_.add_finished(tile.cost());
                }
                if (is_whole) store_key_sums(job_, share.sequence, key_head, sums);
              });
#pragma omp parallel for schedule(dynamic) num_threads(threads_) if (!plan_.split_sequences.empty())
    for (std::int64_t item = 0; item < std::ssize(plan_.split_sequences) * heads; ++item) {
      const SplitSequence& split = plan_.split_sequences[item / heads];
      const std::int64_t floats = KeySums::floats_for(job_, split.keys.size());
      float* first = partials_of(item) + split.first_partial;
      for (int share = 1; share < split.shares; ++share)
        std::transform(first, first + floats, first + share * floats, first, std::plus{});
      store_key_sums(job_, split.sequence, static_cast<int>(item % heads), {job_, split.keys, first});
    }
  }

  /// Each entry has one owner, who takes the scores and their gradients again.
  void sum_bias() {
    const BiasGradient& bias = job_.d_bias;
    const BiasExtents size = extents_of_bias(job_);
    const int heads = std::min(size.heads, job_.group);
    const int queries = std::min(size.queries, kBiasQueries);
    const std::int64_t head_parts = size.heads / heads;
    const std::int64_t query_parts = ceil_div(size.queries, queries);
    const std::int64_t floats = std::int64_t{heads} * queries * size.keys;
    const BiasGradient strides{.head_stride = bias.head_stride == 0 ? 0 : std::int64_t{queries} * size.keys,
                               .query_stride = bias.query_stride == 0 ? 0 : size.keys,
                               .key_stride = bias.key_stride == 0 ? 0 : 1};
    share_out(size.sequences * head_parts * query_parts, floats, [&](std::int64_t item, float* memory) {
      const auto sequence = static_cast<int>(item / query_parts / head_parts);
      const BiasSums sums{.data = memory + scratch_floats_,
                          .first_head = static_cast<int>(item / query_parts % head_parts) * heads,
                          .first_query = static_cast<int>(item % query_parts) * queries,
                          .strides = strides};
      std::fill_n(sums.data, floats, 0.0F);
      add_bias_part(sequence, sums, memory);
      for (int head = 0; head < heads; ++head) {
        for (int query = 0; query < std::min(queries, size.queries - sums.first_query); ++query) {
          const float* row = sums.data + bias_offset(strides, 0, head, query, 0);
          const std::int64_t first =
              bias_offset(bias, sequence, sums.first_head + head, sums.first_query + query, 0);
          for (int key = 0; key < size.keys; ++key)
            store_element(job_.mask.bias_type.value_or(job_.type), bias.data, first + key * bias.key_stride,
                          row[key]);
        }
      }
    });
  }

  void add_bias_part(int own_sequence, const BiasSums& sums, float* scratch) const {
    const BiasGradient& bias = job_.d_bias;
    const int own_head = sums.first_head / job_.group;
    const Span sequences =
        summed_over(bias.sequence_stride, {own_sequence, own_sequence + 1}, job_.q.entries);
    const Span key_heads = summed_over(bias.head_stride, {own_head, own_head + 1}, job_.k.heads);
    const Span queries =
        summed_over(bias.query_stride, {sums.first_query, sums.first_query + kBiasQueries}, job_.q.tokens);
    std::vector<Tile> tiles;
    for (int sequence = sequences.begin; sequence < sequences.end; ++sequence)
      add_tiles(job_.schedule, job_.group, sequence,
                intersection(queries, real_tokens(job_.schedule.queries, sequence)), tiles);
    for (const Tile& tile : tiles) {
      for (int key_head = key_heads.begin; key_head < key_heads.end; ++key_head)
        add_bias_gradient(job_, context_, tile, key_head, sums, scratch);
    }
  }

  /// A sink's value is zero, and so the gradient of its weight is too.
  void sum_sinks() const {
    const std::int64_t rows = token_count(job_.q);
#pragma omp parallel for num_threads(threads_)
    for (std::int64_t head = 0; head < job_.q.heads; ++head) {
      const float sink = job_.sinks[head];
      double sum = 0;
      for (std::int64_t row = head * rows; sink != -HUGE_VALF && row < (head + 1) * rows; ++row)
        sum -= std::exp(sink - job_.lse[row]) * deltas_.data()[row];
      job_.d_sinks[head] = static_cast<float>(sum);
    }
  }

  const BackwardJob& job_;
  SharePlan plan_;
  int threads_;
  MaskSummary mask_;
  Watch watch_;
  std::function<bool()> should_stop_;
  TileContext context_;
  HostBuffer<float> deltas_;
  std::size_t scratch_floats_ =
      backward_scratch_floats(job_, clamped(job_.q.tokens* job_.group, 1, kTileRows));
};

class CpuBackwardKernels final : public BackwardKernels {
 public:
  [[nodiscard]] std::string obstacle(const BackwardJob& /*job*/) const override { return {}; }

  void prepare(const BackwardJob& /*job*/, const Execution& /*execution*/) const override {}

  [[nodiscard]] std::string_view run(const BackwardJob& job, const Execution& execution) const override {
    BackwardRun(job, execution).run();
    return instruction_set();
  }
};

}  // namespace
}  // namespace headroom::attention::cpu

const headroom::attention::BackwardKernels& headroom::attention::cpu_backward_kernels() {
  static const cpu::CpuBackwardKernels kernels;
  return kernels;
}
