// A packed random batch, scattered into a cache whose other slots hold NaN. The packed batch is the oracle.
#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "attention/decoding/job.hpp"
#include "attention/forward/trial.hpp"
#include "base/random.hpp"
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
  int value_dim = dim;
  std::vector<int> leftpad;
  int rotary_dim = 0;
  bool rotary_interleaved = true;
  ElementType rotary_type = type;
  bool queries_advance = false;  ///< Must say whether the call has a causal mask or a window.
  bool has_slopes = false;
  bool has_sinks = false;
};

using Bytes = std::vector<std::byte>;

class Cache {
 public:
  explicit Cache(const CacheShape& wanted, std::uint64_t seed = 1)
      : lengths(wanted.lengths),
        leftpad(wanted.leftpad),
        shape_(wanted),
        packed_(packed_shape(wanted, wanted.dim), seed),
        values_(packed_shape(wanted, wanted.value_dim), seed) {
    const int longest = (lengths.empty() ? 0 : std::ranges::max(lengths)) + shape_.appended;
    page_size_ = shape_.page_size > 0 ? shape_.page_size : longest + 3;
    width_ = ceil_div(longest, page_size_) + (shape_.page_size > 0 ? 1 : 0);
    std::vector<int> pages(sequences() * width_);
    std::iota(pages.begin(), pages.end(), 0);
    if (shape_.page_size > 0) {
      std::ranges::shuffle(pages, std::mt19937_64(seed));
      table.assign(pages.size(), -1);
    }
    const auto* q = static_cast<const std::byte*>(packed_.batch().q.data);
    q_.assign(q, q + element_count(packed_.batch().q) * element_bytes(shape_.type));
    scatter(packed_.batch().k, pages, k_, new_k_, expected_k_);
    scatter(values_.batch().v, pages, v_, new_v_, expected_v_);
    if (shape_.rotary_dim > 0) {
      rotate_oracle(longest + shape_.queries, seed);
      Bytes rotated;
      scatter(packed_.batch().k, pages, k_, rotated, expected_k_);
    }
    for (int i = 0; shape_.has_slopes && i < sequences() * shape_.heads; ++i)
      slopes_.push_back(std::ldexp(1.0F, -i % 7));
    for (int head = 0; shape_.has_sinks && head < shape_.heads; ++head)
      sinks_.push_back(static_cast<float>(head % 5));
    out.resize(q_.size() / shape_.dim * shape_.value_dim);
    lse_.resize(sizeof(float) * sequences() * shape_.heads * shape_.queries);
  }

  [[nodiscard]] DecodeBatch batch() {
    return {.type = shape_.type,
            .q = view(q_, sequences(), shape_.queries, shape_.heads, shape_.dim),
            .k_cache = view(k_, sequences() * width_, page_size_, shape_.key_heads, shape_.dim),
            .v_cache = view(v_, sequences() * width_, page_size_, shape_.key_heads, shape_.value_dim),
            .new_k = view(new_k_, sequences(), shape_.appended, shape_.key_heads, shape_.dim),
            .new_v = view(new_v_, sequences(), shape_.appended, shape_.key_heads, shape_.value_dim),
            .cache_seqlens = lengths,
            .block_table = table,
            .rotary_cos = {cos_.data(), positions_, 1, shape_.rotary_dim / 2},
            .rotary_sin = {sin_.data(), positions_, 1, shape_.rotary_dim / 2},
            .rotary_type = shape_.rotary_type,
            .rotary_interleaved = shape_.rotary_interleaved,
            .cache_leftpad = leftpad,
            .alibi_slopes = slopes_,
            .sinks = sinks_};
  }

  [[nodiscard]] DecodeOutput output() {
    return {.out = view(out, sequences(), shape_.queries, shape_.heads, shape_.value_dim),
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
    const DeviceBuffer<std::int32_t> gpu_leftpad(queue, leftpad);
    const DeviceBuffer<float> gpu_slopes(queue, slopes_);
    const DeviceBuffer<float> gpu_sinks(queue, sinks_);
    moved.cache_leftpad = {gpu_leftpad.data(), gpu_leftpad.size()};
    moved.alibi_slopes = {gpu_slopes.data(), gpu_slopes.size()};
    moved.sinks = {gpu_sinks.data(), gpu_sinks.size()};
    moved.rotary_cos.data = upload(cos_);
    moved.rotary_sin.data = upload(sin_);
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
    AttendBatch packed = packed_.batch();
    packed.v = values_.batch().v;
    std::vector<int> keys = shape_.leftpad;
    for (std::size_t i = 0; i < keys.size(); ++i) keys[i] = shape_.lengths[i] + shape_.appended - keys[i];
    packed.seqlens_k = keys;
    packed.pads_left = true;
    packed.alibi_slopes = slopes_;
    packed.sinks = sinks_;
    return passes(
        check_answer(packed, {.out = packed_output(packed, out.data()), .lse = by_head.data()}, options));
  }

  std::vector<std::int32_t> lengths;
  std::vector<std::int32_t> leftpad;
  std::vector<std::int32_t> table;  ///< Unused entries are -1.
  Bytes out;

 private:
  static BatchShape packed_shape(const CacheShape& shape, int dim) {
    std::vector<int> keys = shape.lengths;
    for (int& count : keys) count += shape.appended;
    return {.seqlens_q = std::vector<int>(keys.size(), shape.queries),
            .seqlens_k = keys,
            .heads = shape.heads,
            .key_heads = shape.key_heads,
            .dim = dim,
            .type = shape.type};
  }

  [[nodiscard]] int sequences() const { return static_cast<int>(shape_.lengths.size()); }

  static EntriesView<void> view(Bytes& bytes, int entries, int tokens, int heads, int dim) {
    return {.data = bytes.data(), .entries = entries, .tokens = tokens, .heads = heads, .dim = dim};
  }

  /// Makes the tables, and turns the oracle's queries and new keys as complex numbers. The tables have the
  /// bits of bfloat16, so that in 16 bits every product is exact.
  void rotate_oracle(int positions, std::uint64_t seed) {
    const int pairs = shape_.rotary_dim / 2;
    positions_ = positions;
    cos_.resize(positions_ * pairs * element_bytes(shape_.rotary_type));
    sin_.resize(cos_.size());
    for (int i = 0; i < positions * pairs; ++i) {
      const auto angle = static_cast<float>(4 * random_uniform(seed, i));
      store_element(shape_.rotary_type, cos_.data(), i, round_to(ElementType::kBFloat16, std::cos(angle)));
      store_element(shape_.rotary_type, sin_.data(), i, round_to(ElementType::kBFloat16, std::sin(angle)));
    }
    const auto turn = [&](const Heads& heads, int token, int position) {
      for (int i = 0; i < heads.heads * pairs; ++i) {
        void* row = writable(row_of(shape_.type, heads, token, i / pairs));
        const int real = shape_.rotary_interleaved ? i % pairs * 2 : i % pairs;
        const int imaginary = shape_.rotary_interleaved ? real + 1 : real + pairs;
        const int cell = position * pairs + i % pairs;
        const auto turned =
            std::complex(load_element(shape_.type, row, real), load_element(shape_.type, row, imaginary)) *
            std::complex(load_element(shape_.rotary_type, cos_.data(), cell),
                         load_element(shape_.rotary_type, sin_.data(), cell));
        store_element(shape_.type, row, real, turned.real());
        store_element(shape_.type, row, imaginary, turned.imag());
      }
    };
    const AttendBatch packed = packed_.batch();
    for (int sequence = 0; sequence < sequences(); ++sequence) {
      const int cached = lengths[sequence];
      for (int i = 0; i < shape_.queries; ++i)
        turn(packed.q, packed.cu_seqlens_q[sequence] + i, cached + (shape_.queries_advance ? i : 0));
      for (int i = 0; i < shape_.appended; ++i)
        turn(packed.k, packed.cu_seqlens_k[sequence] + cached + i, cached + i);
    }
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
        if (!leftpad.empty() && key < std::min(leftpad[sequence], lengths[sequence])) continue;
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
  RandomBatch values_;
  std::int64_t positions_ = 0;
  std::vector<float> slopes_, sinks_;
  int page_size_ = 0;
  int width_ = 0;
  Bytes q_, k_, v_, new_k_, new_v_, expected_k_, expected_v_, lse_, cos_, sin_;
};

}  // namespace headroom::attention::decoding
