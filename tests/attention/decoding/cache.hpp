// A packed random batch, scattered into a cache whose other slots hold NaN. The packed batch is the oracle.
#pragma once

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "attention/decoding/job.hpp"
#include "attention/forward/trial.hpp"
#include "headroom/decode.hpp"

namespace headroom::attention::decoding {

struct CacheShape {
  std::vector<int> lengths;  ///< Without the new keys.
  int queries = 1;
  int appended = 1;
  int page_size = 0;  ///< 0 for a contiguous cache.
  int heads = 4;
  int key_heads = 2;
  int dim = 64;
  ElementType type = ElementType::kBFloat16;
};

using Bytes = std::vector<std::byte>;

class Cache {
 public:
  explicit Cache(const CacheShape& wanted, std::uint64_t seed = 1)
      : lengths(wanted.lengths), shape_(wanted), packed_(packed_shape(wanted), seed) {
    const int longest = (lengths.empty() ? 0 : std::ranges::max(lengths)) + shape_.appended;
    page_size_ = shape_.page_size > 0 ? shape_.page_size : longest + 3;
    width_ = ceil_div(longest, page_size_) + (shape_.page_size > 0 ? 1 : 0);
    std::vector<int> pages(sequences() * width_);
    std::iota(pages.begin(), pages.end(), 0);
    if (shape_.page_size > 0) {
      std::ranges::shuffle(pages, std::mt19937_64(seed));
      table.assign(pages.size(), -1);
    }
    scatter(packed_.batch().k, pages, k_, new_k_, expected_k_);
    scatter(packed_.batch().v, pages, v_, new_v_, expected_v_);
    const auto* q = static_cast<const std::byte*>(packed_.batch().q.data);
    q_.assign(q, q + element_count(packed_.batch().q) * element_bytes(shape_.type));
    out.resize(q_.size());
    lse_.resize(sizeof(float) * sequences() * shape_.heads * shape_.queries);
  }

  [[nodiscard]] DecodeBatch batch() {
    return {.type = shape_.type,
            .q = view(q_, sequences(), shape_.queries, shape_.heads),
            .k_cache = view(k_, sequences() * width_, page_size_, shape_.key_heads),
            .v_cache = view(v_, sequences() * width_, page_size_, shape_.key_heads),
            .new_k = view(new_k_, sequences(), shape_.appended, shape_.key_heads),
            .new_v = view(new_v_, sequences(), shape_.appended, shape_.key_heads),
            .cache_seqlens = lengths,
            .block_table = table};
  }

  [[nodiscard]] DecodeOutput output() {
    return {.out = view(out, sequences(), shape_.queries, shape_.heads),
            .lse = reinterpret_cast<float*>(lse_.data())};
  }

  /// Into poisoned memory. On a GPU everything is copied there and back, and `call` may change the batch.
  template <class Call>
  void run_on(Device device, const Call& call) {
    poison(out);
    poison(lse_);
    DecodeBatch moved = batch();
    DecodeOutput answer = output();
    if (!device.is_gpu()) return call(moved, answer);
    const GpuQueue queue = gpu_queue(device.index);
    std::vector<std::pair<Bytes*, DeviceBuffer<std::byte>>> copies;
    const auto upload = [&](Bytes& bytes) {
      return copies.emplace_back(&bytes, DeviceBuffer<std::byte>(queue, bytes)).second.data();
    };
    const DeviceBuffer<std::int32_t> gpu_lengths(queue, lengths);
    const DeviceBuffer<std::int32_t> gpu_table(queue, table);
    moved.q.data = upload(q_);
    moved.k_cache.data = upload(k_);
    moved.v_cache.data = upload(v_);
    moved.new_k.data = upload(new_k_);
    moved.new_v.data = upload(new_v_);
    moved.cache_seqlens = {gpu_lengths.data(), gpu_lengths.size()};
    moved.block_table = {gpu_table.data(), gpu_table.size()};
    moved.device = moved.lengths_device = moved.table_device = device;
    answer.out.data = upload(out);
    answer.lse = reinterpret_cast<float*>(upload(lse_));
    gpu_runtime().synchronize(queue);
    call(moved, answer);
    for (const auto& [bytes, copy] : copies) copy.download(*bytes);
  }

  void decode_on(Device device, const AttendOptions& options = {}) {
    run_on(device,
           [&](const DecodeBatch& moved, const DecodeOutput& answer) { decode(moved, answer, options); });
  }

  /// Every row is right, and the cache has gained the new keys and nothing else.
  [[nodiscard]] testing::AssertionResult is_right(const AttendOptions& options = {}) {
    if (k_ != expected_k_ || v_ != expected_v_) return testing::AssertionFailure() << "the cache is wrong";
    const std::int64_t tokens = std::int64_t{sequences()} * shape_.queries;
    std::vector<float> by_head(tokens * shape_.heads);
    const float* lse = output().lse;
    for (std::int64_t token = 0; token < tokens; ++token) {
      for (int head = 0; head < shape_.heads; ++head) {
        by_head[head * tokens + token] =
            lse[(token / shape_.queries * shape_.heads + head) * shape_.queries + token % shape_.queries];
      }
    }
    const AttendBatch packed = packed_.batch();
    return passes(
        check_answer(packed, {.out = packed_like(packed.q, out.data()), .lse = by_head.data()}, options));
  }

  std::vector<std::int32_t> lengths;
  std::vector<std::int32_t> table;  ///< Unused entries are -1.
  Bytes out;

 private:
  static BatchShape packed_shape(const CacheShape& shape) {
    std::vector<int> keys = shape.lengths;
    for (int& count : keys) count += shape.appended;
    return {.seqlens_q = std::vector<int>(keys.size(), shape.queries),
            .seqlens_k = keys,
            .heads = shape.heads,
            .key_heads = shape.key_heads,
            .dim = shape.dim,
            .type = shape.type};
  }

  [[nodiscard]] int sequences() const { return static_cast<int>(shape_.lengths.size()); }

  [[nodiscard]] EntriesView<void> view(Bytes& bytes, int entries, int tokens, int heads) const {
    return {.data = bytes.data(), .entries = entries, .tokens = tokens, .heads = heads, .dim = shape_.dim};
  }

  void scatter(const Heads& packed, const std::vector<int>& pages, Bytes& before, Bytes& appended,
               Bytes& after) {
    const std::int64_t size = packed.token_stride * element_bytes(shape_.type);
    before.assign(pages.size() * page_size_ * size, std::byte{kPoison});
    after = before;
    const auto* source = static_cast<const std::byte*>(packed.data);
    for (int sequence = 0; sequence < sequences(); ++sequence) {
      for (int key = 0; key < lengths[sequence] + shape_.appended; ++key, source += size) {
        const int index = sequence * width_ + key / page_size_;
        if (!table.empty()) table[index] = pages[index];
        const std::int64_t offset = (pages[index] * page_size_ + key % page_size_) * size;
        std::memcpy(&after[offset], source, size);
        if (key < lengths[sequence]) {
          std::memcpy(&before[offset], source, size);
        } else {
          appended.insert(appended.end(), source, source + size);
        }
      }
    }
  }

  CacheShape shape_;
  RandomBatch packed_;
  int page_size_ = 0;
  int width_ = 0;
  Bytes q_, k_, v_, new_k_, new_v_, expected_k_, expected_v_, lse_;
};

}  // namespace headroom::attention::decoding
