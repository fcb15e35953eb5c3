// Decoding beside a plain copy on the same device. `--size` sets the head size.
#include "headroom/decode.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>

#include "attention/common/generate.hpp"
#include "attention/decoding/check.hpp"
#include "benchmark.hpp"
#include "runtime/execution.hpp"
#include "runtime/memory/gpu_buffer.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom::bench {
namespace {

void copy_in_parallel(std::byte* to, const std::byte* from, std::size_t bytes) {
  constexpr std::size_t kParts = 8;
#pragma omp parallel for
  for (std::size_t part = 0; part < kParts; ++part) {
    const std::size_t first = bytes * part / kParts;
    std::memcpy(to + first, from + first, bytes * (part + 1) / kParts - first);
  }
}

namespace decoding = attention::decoding;

constexpr int kHeads = 32;
constexpr int kKeyHeads = 8;
constexpr int kShortest = 1024;
constexpr int kLongest = 16384;
constexpr int kElementBytes = 2;

/// Memory on either device.
class Tensor {
 public:
  Tensor(const Execution& execution, std::size_t bytes) : execution_(execution), bytes_(bytes) {
    if (execution.device.is_gpu()) {
      on_gpu_ = DeviceBuffer<std::byte>(execution.queue, bytes);
    } else {
      on_host_ = HostBuffer<std::byte>(bytes, "the benchmark's cache");
    }
  }

  [[nodiscard]] std::byte* data() const {
    return execution_.device.is_gpu() ? on_gpu_.data() : on_host_.data();
  }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  void copy_from(const void* source, std::size_t bytes, std::size_t offset = 0) const {
    if (execution_.device.is_gpu()) {
      gpu_runtime().copy(execution_.queue, data() + offset, source, bytes);
    } else {
      copy_in_parallel(data() + offset, static_cast<const std::byte*>(source), bytes);
    }
  }

  /// Drawing gigabytes would take most of the run, so a prime number of elements is repeated.
  void randomise(std::uint64_t seed) const {
    constexpr int kPeriod = 1'000'003;
    const attention::RandomBatch drawn({.seqlens_q = {kPeriod}, .seqlens_k = {0}, .heads = 1, .dim = 1},
                                       seed);
    std::size_t filled = std::min(bytes_, std::size_t{kPeriod} * kElementBytes);
    copy_from(drawn.batch().q.data, filled);
    for (; filled < bytes_; filled *= 2) copy_from(data(), std::min(filled, bytes_ - filled), filled);
    if (execution_.device.is_gpu()) gpu_runtime().synchronize(execution_.queue);
  }

 private:
  const Execution& execution_;
  std::size_t bytes_;
  DeviceBuffer<std::byte> on_gpu_;
  HostBuffer<std::byte> on_host_;
};

class Problem {
 public:
  Problem(const Settings& settings, std::int64_t dim, const Record& record)
      : settings_(settings), record_(record), dim_(dim) {
    std::uint64_t seed = 0;
    for (const Tensor* tensor : {&q_, &new_k_, &new_v_, &k_, &v_}) tensor->randomise(++seed);
    device_lengths_.copy_from(lengths_.data(), device_lengths_.bytes());
  }

  /// The time in which a copy moves as many bytes as decoding reads, its reads and writes both counted.
  void time_copy() {
    const Tensor target(execution_, k_.bytes());
    const double seconds = time([&] { target.copy_from(k_.data(), k_.bytes()); });
    copy_seconds_ = seconds * bytes_read() / (2 * static_cast<double>(k_.bytes()));
    report("copy, as many bytes", copy_seconds_, true);
  }

  /// A `page_size` of `kLongest` is a contiguous cache; smaller pages are shuffled.
  void time_decoding(const std::string& method, int page_size) const {
    std::vector<std::int32_t> table(page_size == kLongest ? 0 : sequences_ * kLongest / page_size);
    std::iota(table.begin(), table.end(), 0);
    std::ranges::shuffle(table, std::mt19937(page_size));
    const Tensor device_table(execution_, (table.size() + 1) * sizeof(std::int32_t));
    device_table.copy_from(table.data(), table.size() * sizeof(std::int32_t));
    const DecodeOutput output{.out = view(out_, sequences_, 1, kHeads)};
    DecodeBatch batch = batch_with(page_size, {indices_in(device_table), table.size()});
    out_.copy_from(q_.data(), out_.bytes());  // So that no earlier answer passes for this one.
    decoding::Job job = decoding::make_job(batch, output, {});
    const double seconds = time([&] { decode(batch, output); });
    job.lengths = lengths_.data();
    job.table = table.empty() ? nullptr : table.data();
    report(method, seconds, decoding::check_sequences(job, {}, execution_).passed);
  }

 private:
  static const std::int32_t* indices_in(const Tensor& tensor) {
    return reinterpret_cast<const std::int32_t*>(tensor.data());
  }

  [[nodiscard]] Tensor tensor(std::int64_t rows_a_sequence) const {
    return {execution_, static_cast<std::size_t>(sequences_ * rows_a_sequence * dim_ * kElementBytes)};
  }

  [[nodiscard]] EntriesView<void> view(const Tensor& tensor, int entries, int tokens, int heads) const {
    return {.data = tensor.data(), .entries = entries, .tokens = tokens, .heads = heads, .dim = dim_};
  }

  [[nodiscard]] DecodeBatch batch_with(int page_size, std::span<const std::int32_t> table) const {
    const int pages = sequences_ * kLongest / page_size;
    return {.q = view(q_, sequences_, 1, kHeads),
            .k_cache = view(k_, pages, page_size, kKeyHeads),
            .v_cache = view(v_, pages, page_size, kKeyHeads),
            .new_k = view(new_k_, sequences_, 1, kKeyHeads),
            .new_v = view(new_v_, sequences_, 1, kKeyHeads),
            .cache_seqlens = {indices_in(device_lengths_), lengths_.size()},
            .block_table = table,
            .device = execution_.device};
  }

  [[nodiscard]] double bytes_read() const {
    const double keys = std::accumulate(lengths_.begin(), lengths_.end(), 0.0) + sequences_;
    return 2 * keys * kKeyHeads * static_cast<double>(dim_) * kElementBytes;
  }

  [[nodiscard]] double time(const std::function<void()>& work) const {
    const bool on_gpu = execution_.device.is_gpu();
    const int launches = on_gpu ? 10 : 1;  // Queued back to back, so that the GPU never waits for the host.
    const double seconds = median_seconds(settings_.runs, [&] {
      for (int launch = 0; launch < launches; ++launch) work();
      if (on_gpu) gpu_runtime().synchronize(execution_.queue);
    });
    return seconds / launches;
  }

  void report(const std::string& method, double seconds, bool passed) const {
    record_({.problem = fmt::format("decode {} of 1k-16k bf16 d={}", sequences_, dim_),
             .method = method,
             .seconds = seconds,
             .passed = passed,
             .detail = fmt::format("{:.0f} GB/s, {:.0f}% of the copy's", bytes_read() / seconds / 1e9,
                                   100 * copy_seconds_ / seconds)});
  }

  const Settings& settings_;
  const Record& record_;
  std::int64_t dim_;
  Execution execution_ = plan_execution(Request{.device = settings_.device}, {});
  int sequences_ = execution_.device.is_gpu() ? 64 : 4;
  std::vector<int> lengths_ = attention::random_lengths(sequences_, kShortest - 1, kLongest - 1);
  Tensor device_lengths_{execution_, lengths_.size() * sizeof(std::int32_t)};
  Tensor q_ = tensor(kHeads);
  Tensor out_ = tensor(kHeads);
  Tensor new_k_ = tensor(kKeyHeads);
  Tensor new_v_ = tensor(kKeyHeads);
  Tensor k_ = tensor(std::int64_t{kLongest} * kKeyHeads);
  Tensor v_ = tensor(std::int64_t{kLongest} * kKeyHeads);
  double copy_seconds_ = 0;
};

void run(const Settings& settings, const Record& record) {
  for (const std::int64_t dim : settings.sizes.empty() ? std::vector<std::int64_t>{128} : settings.sizes) {
    Problem problem(settings, dim, record);
    problem.time_copy();
    if (settings.wants("contiguous")) problem.time_decoding("headroom, contiguous", kLongest);
    if (settings.wants("paged")) {
      for (const int size : {256, 16})
        problem.time_decoding(fmt::format("headroom, pages of {}", size), size);
    }
  }
}

const Benchmark kOnCpu("decode", Device::Kind::kCpu, run);
const Benchmark kOnGpu("decode", Device::Kind::kGpu, run);

}  // namespace
}  // namespace headroom::bench
