#include "attention/forward/scene.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>
#include <random>
#include <utility>

#include "attention/forward/backends.hpp"
#include "base/random.hpp"

namespace headroom::attention {
namespace {

constexpr int kMarginElements = 64;

std::vector<std::int32_t> running_totals(const std::vector<int>& lengths) {
  std::vector<std::int32_t> totals(lengths.size() + 1);
  std::partial_sum(lengths.begin(), lengths.end(), totals.begin() + 1);
  return totals;
}

int longest_of(const std::vector<int>& lengths) { return lengths.empty() ? 0 : std::ranges::max(lengths); }

/// None if no sequence has padding.
std::vector<std::int32_t> lengths_if_uneven(const std::vector<int>& lengths) {
  return std::ranges::count(lengths, longest_of(lengths)) == std::ssize(lengths) ? std::vector<int>{}
                                                                                 : lengths;
}

}  // namespace

Scene::Scene(SceneShape shape) : shape_(std::move(shape)) {
  allocate_tensors();
  fill_tensors();
  if (shape_.mask.pattern != Pattern::kNone) fill_mask();
  if (shape_.slopes != Slopes::kNone)
    slopes_.resize(shape_.heads * (shape_.slopes == Slopes::kOfHeads ? 1 : shape_.queries.size()));
  for (std::size_t i = 0; i < slopes_.size(); ++i) slopes_[i] = std::ldexp(0.7F, -static_cast<int>(i % 9));
  for (int head = 0; shape_.has_sinks && head < shape_.heads; ++head)
    sinks_.push_back(head % 4 == 1 ? -HUGE_VALF
                                   : static_cast<float>(3 + 5 * random_uniform(shape_.seed, head)));
}

Scene::Tensor Scene::allocate(Place extent, int heads, int dim) const {
  const std::int64_t pitch = dim + (shape_.is_unaligned ? 3 : 0);
  const std::int64_t origin = kMarginElements + (shape_.is_unaligned ? 1 : 0);
  const std::int64_t entry = extent.token * heads * pitch;
  const std::int64_t bytes = element_bytes(shape_.type);
  return {.bytes = std::vector((origin + extent.entry * entry + kMarginElements) * bytes, std::byte{kPoison}),
          .origin = static_cast<std::size_t>(origin * bytes),
          .shape = {.tokens = extent.token,
                    .heads = heads,
                    .dim = dim,
                    .token_stride = shape_.heads_first ? pitch : heads * pitch,
                    .head_stride = shape_.heads_first ? extent.token * pitch : pitch,
                    .entries = extent.entry,
                    .entry_stride = entry}};
}

void Scene::allocate_tensors() {
  const std::int64_t sequences = std::ssize(shape_.queries);
  Place queries{sequences, longest_of(shape_.queries)};
  if (shape_.query_layout == Layout::kPacked) {
    cu_seqlens_q = running_totals(shape_.queries);
    queries = {1, cu_seqlens_q.back() + 2};
  } else {
    seqlens_q = lengths_if_uneven(shape_.queries);
  }
  // As a cache may, it has more entries than are used.
  Place keys{sequences + 1, longest_of(shape_.keys)};
  if (shape_.key_layout == Layout::kPacked) {
    cu_seqlens_k = running_totals(shape_.keys);
    keys = {1, cu_seqlens_k.back() + 2};
  } else if (shape_.key_layout == Layout::kPadded) {
    seqlens_k = lengths_if_uneven(shape_.keys);
  } else {
    const int width = longest_of(shape_.keys) / shape_.page_size + 1;
    keys = {sequences * width, shape_.page_size};
    block_table.resize(keys.entry);
    std::iota(block_table.begin(), block_table.end(), 0);
    std::ranges::shuffle(block_table, std::mt19937_64(shape_.seed));
    for (int i = 0; i < keys.entry; ++i) {
      if (i % width * shape_.page_size >= shape_.keys[i / width]) block_table[i] = -1;
    }
    // Either gives the lengths.
    if (shape_.query_layout == Layout::kPacked || shape_.pads_left) {
      cu_seqlens_k = running_totals(shape_.keys);
    } else {
      seqlens_k = shape_.keys;
    }
  }
  q_ = allocate(queries, shape_.heads, shape_.dim);
  k_ = allocate(keys, shape_.key_heads, shape_.dim);
  v_ = allocate(keys, shape_.key_heads, shape_.value_dim);
  out_ = allocate(queries, shape_.heads, shape_.value_dim);
  lse_.resize(kMarginElements + queries.entry * queries.token * shape_.heads + kMarginElements);
}

Scene::Place Scene::place_of_query(int sequence, int query) const {
  if (shape_.query_layout == Layout::kPacked) return {0, cu_seqlens_q[sequence] + query};
  return {sequence, query + (shape_.pads_left ? q_.shape.tokens - shape_.queries[sequence] : 0)};
}

Scene::Place Scene::place_of_key(int sequence, int key) const {
  if (shape_.key_layout == Layout::kPacked) return {0, cu_seqlens_k[sequence] + key};
  if (shape_.key_layout == Layout::kPadded)
    return {sequence, key + (shape_.pads_left ? k_.shape.tokens - shape_.keys[sequence] : 0)};
  const std::size_t width = block_table.size() / shape_.keys.size();
  return {block_table[sequence * width + key / shape_.page_size], key % shape_.page_size};
}

void* Scene::head_at(Tensor& tensor, Place place, int head) const {
  const HeadsView<void>& view = tensor.shape;
  const std::int64_t element =
      place.entry * view.entry_stride + place.token * view.token_stride + head * view.head_stride;
  return &tensor.bytes.at(tensor.origin + element * element_bytes(shape_.type));
}

void Scene::fill_tensors() {
  std::uint64_t position = 0;
  const auto fill = [&](Tensor& tensor, Place place) {
    for (int head = 0; head < tensor.shape.heads; ++head) {
      void* row = head_at(tensor, place, head);
      for (int d = 0; d < tensor.shape.dim; ++d)
        store_element(shape_.type, row, d, static_cast<float>(1.8 * random_uniform(shape_.seed, position++)));
    }
  };
  for (int sequence = 0; sequence < std::ssize(shape_.queries); ++sequence) {
    for (int query = 0; query < shape_.queries[sequence]; ++query) fill(q_, place_of_query(sequence, query));
    for (int key = 0; key < shape_.keys[sequence]; ++key) {
      const Place place = place_of_key(sequence, key);
      if (is_hidden_from_all(place.token)) continue;
      fill(k_, place);
      fill(v_, place);
    }
  }
}

bool Scene::is_hidden_from_all(std::int64_t key) const {
  return shape_.mask.pattern != Pattern::kNone && shape_.mask.hides_nan &&
         shape_.mask.axes.find('k') != std::string::npos && (key == 3 || key == 70);
}

float Scene::mask_value(std::int64_t sequence, std::int64_t head, std::int64_t query,
                        std::int64_t key) const {
  if (is_hidden_from_all(key)) return -HUGE_VALF;
  const float lowest = -element_traits(shape_.mask.bias_type.value_or(shape_.type)).largest;
  if (shape_.mask.pattern == Pattern::kBlocks) {
    const std::int64_t kind = ((q_.shape.tokens - 1 - query) / 192 + key / 256 + sequence + head) % 3;
    if (kind < 2) return kind == 0 ? -HUGE_VALF : 0;
  } else if (query % 11 == 4 || query % 11 == 7) {
    return query % 11 == 4 ? -HUGE_VALF : lowest;
  }
  const double drawn =
      random_uniform(~shape_.seed, ((sequence * 1000 + head) * 100'000 + query) * 100'000 + key);
  if (drawn < -0.4) return drawn < -0.5 ? -HUGE_VALF : lowest;
  return static_cast<float>(4 * drawn);
}

void Scene::fill_mask() {
  const SceneMask& wanted = shape_.mask;
  const std::map<char, std::int64_t> whole{
      {'s', q_.shape.entries}, {'h', shape_.heads}, {'q', q_.shape.tokens}, {'k', k_.shape.tokens}};
  std::map<char, std::int64_t> strides;
  std::int64_t count = 1;
  for (const char axis : std::string(wanted.axes.rbegin(), wanted.axes.rend())) {
    strides[axis] = count;
    count = count * whole.at(axis) + (wanted.is_unaligned ? 1 : 0);
  }
  mask_ = {nullptr, wanted.bias_type, strides['s'], strides['h'], strides['q'], strides['k']};
  mask_bytes_.assign((count + 1) * entry_bytes(mask_), std::byte{kPoison});
  const auto extent = [&](char axis) {
    return strides[axis] == 0 ? std::min<std::int64_t>(whole.at(axis), 1) : whole.at(axis);
  };
  const std::int64_t keys = extent('k');
  for (std::int64_t row = 0; row < extent('s') * extent('h') * extent('q'); ++row) {
    const std::int64_t sequence = row / extent('q') / extent('h');
    const std::int64_t head = row / extent('q') % extent('h');
    const std::int64_t query = row % extent('q');
    std::int64_t index = sequence * mask_.sequence_stride + head * mask_.head_stride +
                         query * mask_.query_stride + (wanted.is_unaligned ? 1 : 0);
    for (std::int64_t key = 0; key < keys; ++key, index += mask_.key_stride) {
      const float value = mask_value(sequence, head, query, key);
      if (wanted.bias_type) {
        store_element(*wanted.bias_type, mask_bytes_.data(), index, value);
      } else {
        // Any byte but 0 is true.
        mask_bytes_[index] = value == -HUGE_VALF ? std::byte{0} : std::byte{1} << (key % 8);
      }
    }
  }
}

HeadsView<void> Scene::Tensor::view_at(Placement& locate) {
  HeadsView<void> located = shape;
  located.data = locate(bytes) + origin;
  return located;
}

AttendBatch Scene::batch_at(Placement& locate) {
  const auto all = [&](auto& values) { return std::span(locate(values), values.size()); };
  MaskView mask = mask_;
  if (!mask_bytes_.empty())
    mask.data = locate(mask_bytes_) + (shape_.mask.is_unaligned ? entry_bytes(mask) : 0);
  return {.type = shape_.type,
          .q = q_.view_at(locate),
          .k = k_.view_at(locate),
          .v = v_.view_at(locate),
          .cu_seqlens_q = all(cu_seqlens_q),
          .cu_seqlens_k = all(cu_seqlens_k),
          .device = locate.device(),
          .seqlens_q = all(seqlens_q),
          .seqlens_k = all(seqlens_k),
          .pads_left = shape_.pads_left,
          .block_table = all(block_table),
          .mask = mask,
          .alibi_slopes = all(slopes_),
          .sinks = all(sinks_)};
}

AttendOutput Scene::output_at(Placement& locate) {
  return {out_.view_at(locate), locate(lse_) + kMarginElements};
}

AttendBatch Scene::batch() {
  Placement host;
  return batch_at(host);
}

AttendOutput Scene::output() {
  Placement host;
  return output_at(host);
}

void Scene::poison_output() {
  poison(out_.bytes);
  poison(std::as_writable_bytes(std::span(lse_)));
}

AttendResult Scene::run(const AttendOptions& options) {
  poison_output();
  Placement locate(options.device);
  const AttendResult result = attend(batch_at(locate), output_at(locate), options);
  locate.bring_back(out_.bytes);
  locate.bring_back(lse_);
  return result;
}

bool Scene::has_poisoned_gaps(Tensor tensor) const {
  for (std::int64_t token = 0; token < token_count(tensor.shape); ++token) {
    for (int head = 0; head < tensor.shape.heads; ++head) {
      std::memset(head_at(tensor, {token / tensor.shape.tokens, token % tensor.shape.tokens}, head), kPoison,
                  tensor.shape.dim * element_bytes(shape_.type));
    }
  }
  return is_poison(tensor.bytes);
}

bool Scene::kept_to_its_output() {
  return has_poisoned_gaps(out_) && is_poison(std::as_bytes(std::span(lse_).first(kMarginElements))) &&
         is_poison(std::as_bytes(std::span(lse_).last(kMarginElements)));
}

testing::AssertionResult Scene::is_right(const AttendOptions& options) {
  if (!kept_to_its_output()) return testing::AssertionFailure() << "it wrote outside its output";
  testing::AssertionResult result = passes(check_answer(batch(), output(), options));
  if (result) return result;
  result << "\n  seed " << shape_.seed << ": " << describe(batch(), options);
  if (options.device.is_gpu())
    result << "\n  "
           << agree(batch(), output(), answer_on(Device::cpu(), batch(), options).output()).message();
  return result;
}

std::vector<float> Scene::answer() {
  std::vector<float> numbers;
  for (int sequence = 0; sequence < std::ssize(shape_.queries); ++sequence) {
    for (int row = 0; row < shape_.queries[sequence] * shape_.heads; ++row) {
      const Place place = place_of_query(sequence, row / shape_.heads);
      const int head = row % shape_.heads;
      for (int d = 0; d < shape_.value_dim; ++d)
        numbers.push_back(load_element(shape_.type, head_at(out_, place, head), d));
      numbers.push_back(
          output().lse[(head * out_.shape.entries + place.entry) * out_.shape.tokens + place.token]);
    }
  }
  return numbers;
}

}  // namespace headroom::attention
