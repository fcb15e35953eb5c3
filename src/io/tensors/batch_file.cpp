#include "io/tensors/batch_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <optional>
#include <utility>

#include "attention/forward/job.hpp"
#include "attention/forward/validation.hpp"
#include "headroom/error.hpp"

namespace headroom::io {
namespace {

std::string dtype_of(ElementType type) { return element_traits(type).safetensors_name; }

[[noreturn]] void refuse(const SafetensorsFile& file, const std::string& name, std::string_view wanted) {
  const Tensor& tensor = file.at(name);
  throw InputError(fmt::format("{}: {} is {:.12} [{}], but it must be {}", file.name(), name, tensor.dtype,
                               fmt::join(tensor.shape, ", "), wanted));
}

std::optional<ElementType> element_type_of(const Tensor& tensor) {
  for (const ElementType type : kElementTypes) {
    if (tensor.dtype == dtype_of(type)) return type;
  }
  return std::nullopt;
}

ElementType type_of_queries(const SafetensorsFile& file) {
  if (const std::optional<ElementType> type = element_type_of(file.at("q"))) return *type;
  refuse(file, "q", "BF16, F16 or F32");
}

template <class Integer>
std::vector<std::int32_t> integers_as(const SafetensorsFile& file, const std::string& name) {
  const auto bytes = file.at(name).bytes;
  std::vector<std::int32_t> numbers(bytes.size() / sizeof(Integer));
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    Integer number = 0;
    std::memcpy(&number, bytes.data() + i * sizeof(Integer), sizeof(Integer));
    if (!std::in_range<std::int32_t>(number)) refuse(file, name, "within 32 bits");
    numbers[i] = static_cast<std::int32_t>(number);
  }
  return numbers;
}

// A sum in PyTorch or NumPy comes out in 64 bits unless the user remembers to convert it.
std::vector<std::int32_t> integers_in(const SafetensorsFile& file, const std::string& name,
                                      std::string_view shape, std::size_t axes = 1) {
  const Tensor& tensor = file.at(name);
  if (tensor.shape.size() == axes && tensor.dtype == "I32") return integers_as<std::int32_t>(file, name);
  if (tensor.shape.size() == axes && tensor.dtype == "I64") return integers_as<std::int64_t>(file, name);
  refuse(file, name, fmt::format("I32 or I64 [{}]", shape));
}

/// NumPy's default is F64. A finite number stays finite, so that the lowest one still hides no key.
HostBuffer<float> floats_in(const SafetensorsFile& file, const std::string& name) {
  const Tensor& tensor = file.at(name);
  const std::optional<ElementType> type = element_type_of(tensor);
  if (!type && tensor.dtype != "F64") refuse(file, name, "BF16, F16, F32 or F64");
  const std::size_t bytes = type ? element_bytes(*type) : sizeof(double);
  HostBuffer<float> numbers(tensor.bytes.size() / bytes, name);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    // The file need not be aligned.
    alignas(double) std::array<std::byte, sizeof(double)> element{};
    std::memcpy(element.data(), &tensor.bytes[i * bytes], bytes);
    const double number = type ? load_element(*type, element.data(), 0) : std::bit_cast<double>(element);
    numbers.data()[i] =
        static_cast<float>(std::isinf(number) ? number : std::clamp<double>(number, -FLT_MAX, FLT_MAX));
  }
  return numbers;
}

/// Empty when the file gives none for this side.
std::vector<std::int32_t> lengths_in(const SafetensorsFile& file, const std::string& own_name,
                                     std::int64_t sequences) {
  const std::string name = file.tensors().contains(own_name) ? own_name : "seqlens";
  if (!file.tensors().contains(name)) return {};
  std::vector<std::int32_t> lengths = integers_in(file, name, "sequences");
  if (std::ssize(lengths) != sequences) refuse(file, name, fmt::format("[{}], one a sequence", sequences));
  return lengths;
}

std::vector<std::int32_t> offsets_in(const SafetensorsFile& file, const std::string& name) {
  std::vector<std::int32_t> offsets = integers_in(file, name, "sequences + 1");
  if (offsets.empty()) refuse(file, name, "[sequences + 1]");
  return offsets;
}

void require_entries(const SafetensorsFile& file, const std::string& name, std::string_view wanted) {
  const std::vector<std::int64_t>& shape = file.at(name).shape;
  // If no extent is zero, the size of the file bounds each of them.
  if (shape.size() != 4 || std::ranges::min(shape) == 0 || !std::in_range<std::int32_t>(shape[0] * shape[1]))
    refuse(file, name, fmt::format("{}, with no zero and fewer than 2^31 tokens", wanted));
}

void require_padded_shape(const SafetensorsFile& file, const std::string& name) {
  const std::vector<std::int64_t>& shape = file.at(name).shape;
  const std::int64_t sequences = file.at("q").shape[0];
  if (shape.size() != 4 || shape[0] != sequences) {
    refuse(file, name, fmt::format("[{}, length, heads, dim], as q is", sequences));
  }
  require_entries(file, name, "[sequences, length, heads, dim]");
}

/// Broadcasts as NumPy and PyTorch do, from the last axis on.
std::array<std::int64_t, 4> mask_strides(const SafetensorsFile& file,
                                         const std::array<std::int64_t, 4>& whole) {
  const std::vector<std::int64_t>& shape = file.at("mask").shape;
  const std::string wanted = fmt::format("[{}], or broadcast to that", fmt::join(whole, ", "));
  if (shape.size() > whole.size()) refuse(file, "mask", wanted);
  if ((shape.size() == 2 || shape.size() == 3) && shape[0] == whole[0] && shape[0] > 1) {
    refuse(file, "mask",
           "given all four axes, [sequences, heads, queries, keys], since its first could be the sequences");
  }
  std::array<std::int64_t, 4> strides{};
  std::int64_t stride = 1;
  for (std::size_t back = 1; back <= shape.size(); ++back) {
    const std::int64_t extent = shape[shape.size() - back];
    if (extent != 1 && extent != whole.at(whole.size() - back)) refuse(file, "mask", wanted);
    strides.at(whole.size() - back) = extent == 1 ? 0 : stride;
    stride *= extent;
  }
  return strides;
}

void require_packed_shape(const SafetensorsFile& file, const std::string& name) {
  const std::vector<std::int64_t>& shape = file.at(name).shape;
  const auto fits = [](std::int64_t extent) { return std::in_range<std::int32_t>(extent); };
  if (shape.size() != 3 || !std::ranges::all_of(shape, fits)) {
    refuse(file, name,
           name == "q" ? "[tokens, heads, dim] or [sequences, length, heads, dim], each below 2^31"
                       : "[tokens, heads, dim], as q is, each below 2^31");
  }
}

std::string position_in(const Tensor& tensor, std::int64_t element) {
  std::vector<std::int64_t> position(tensor.shape.size());
  for (std::size_t axis = position.size(); axis-- > 0; element /= tensor.shape[axis]) {
    position[axis] = element % tensor.shape[axis];
  }
  return fmt::format("[{}]", fmt::join(position, ", "));
}

[[noreturn]] void refuse_element(const SafetensorsFile& file, const std::string& name, std::int64_t index,
                                 float value) {
  throw InputError(fmt::format("{}{} is {}", name, position_in(file.at(name), index),
                               std::isnan(value) ? "NaN" : "infinite"));
}

void require_finite(const SafetensorsFile& file, const std::string& name, ElementType type,
                    const attention::Heads& view, const attention::Packing& packing,
                    const attention::PageTable& pages = {}) {
  std::int64_t first = attention::element_count(view);
#pragma omp parallel reduction(min : first)
  for (int sequence = 0; sequence < packing.sequences; ++sequence) {
    const attention::Span real = attention::real_tokens(packing, sequence);
#pragma omp for nowait
    for (int token = real.begin; token < real.end; ++token) {
      const std::int64_t start =
          attention::element_offset(view, attention::locate(packing, sequence, token, pages), 0);
      for (std::int64_t i = start; i < start + view.token_stride; ++i) {
        if (!std::isfinite(load_element(type, view.data, i))) first = std::min(first, i);
      }
    }
  }
  if (first < attention::element_count(view))
    refuse_element(file, name, first, load_element(type, view.data, first));
}

/// `least` is -infinity where that has a meaning.
void require_numbers(const SafetensorsFile& file, const std::string& name, ElementType type, const void* data,
                     std::int64_t count, float least) {
  std::int64_t first = count;
#pragma omp parallel for reduction(min : first)
  for (std::int64_t i = 0; i < count; ++i) {
    if (const float value = load_element(type, data, i); !(value >= least && value <= FLT_MAX))
      first = std::min(first, i);
  }
  if (first < count) refuse_element(file, name, first, load_element(type, data, first));
}

/// From [outer, inner, length] to [inner, outer, length].
std::vector<float> swap_axes(std::span<const float> values, std::int64_t outer, std::int64_t inner) {
  std::vector<float> moved(values.size());
  const std::int64_t length = std::ssize(values) / (outer * inner);
  for (std::int64_t row = 0; row < outer * inner; ++row)
    std::copy_n(values.data() + row * length, length,
                moved.data() + (row % inner * outer + row / inner) * length);
  return moved;
}

Tensor tensor_at(ElementType type, std::vector<std::int64_t> shape, const void* data) {
  const auto bytes = std::reduce(shape.begin(), shape.end(), element_bytes(type), std::multiplies{});
  return {dtype_of(type),
          std::move(shape),
          {static_cast<const std::byte*>(data), static_cast<std::size_t>(bytes)}};
}

}  // namespace

BatchFile::BatchFile(const std::filesystem::path& path, bool pads_left)
    : file_(path), batch_{.type = type_of_queries(file_), .pads_left = pads_left} {
  batch_.q = view_of("q");
  batch_.k = view_of("k");
  batch_.v = view_of("v");
  is_padded() ? read_padding() : read_offsets();
  batch_.cu_seqlens_q = cu_seqlens_q_;
  if (has("block_table")) read_pages();
  batch_.cu_seqlens_k = cu_seqlens_k_;
  batch_.seqlens_q = seqlens_q_;
  batch_.seqlens_k = seqlens_k_;
  if (has("mask")) read_mask();
  read_slopes_and_sinks();
  try {
    validate();
  } catch (const InputError& error) {
    require_unchanged();
    throw InputError(fmt::format("{}: {}", file_.name(), error.what()));
  }
}

const std::byte* BatchFile::aligned_data(const std::string& name, std::int64_t alignment) {
  const std::span<const std::byte> bytes = file_.at(name).bytes;
  if (reinterpret_cast<std::uintptr_t>(bytes.data()) % alignment == 0) return bytes.data();
  const auto& copy = aligned_copies_.emplace_back(bytes.size(), name);
  std::ranges::copy(bytes, copy.data());
  return copy.data();
}

HeadsView<const void> BatchFile::view_of(const std::string& name) {
  const Tensor& tensor = file_.at(name);
  if (tensor.dtype != dtype_of(batch_.type)) refuse(file_, name, dtype_of(batch_.type) + ", as q is");
  if (name != "q" && has("block_table")) {
    require_entries(file_, name, "[pages, page size, heads, dim] beside a block table");
  } else {
    is_padded() ? require_padded_shape(file_, name) : require_packed_shape(file_, name);
  }
  const std::byte* data = aligned_data(name, element_bytes(batch_.type));
  const std::vector<std::int64_t>& shape = tensor.shape;
  if (shape.size() == 3) return {.data = data, .tokens = shape[0], .heads = shape[1], .dim = shape[2]};
  return {.data = data, .tokens = shape[1], .heads = shape[2], .dim = shape[3], .entries = shape[0]};
}

void BatchFile::read_offsets() {
  const bool shared = has("cu_seqlens") && !has("cu_seqlens_q") && !has("cu_seqlens_k");
  cu_seqlens_q_ = offsets_in(file_, shared ? "cu_seqlens" : "cu_seqlens_q");
  if (has("block_table") && has("seqlens_k")) return;
  cu_seqlens_k_ = offsets_in(file_, shared ? "cu_seqlens" : "cu_seqlens_k");
}

void BatchFile::read_padding() {
  seqlens_q_ = lengths_in(file_, "seqlens_q", batch_.q.entries);
  seqlens_k_ = lengths_in(file_, "seqlens_k", batch_.q.entries);
  if (!seqlens_q_.empty() || !seqlens_k_.empty()) return;
  // To ignore these would take the padding for real tokens.
  for (const char* other : {"cu_seqlens", "cu_seqlens_q", "cu_seqlens_k", "attention_mask"}) {
    if (file_.tensors().contains(other)) {
      throw InputError(
          fmt::format("{}: a padded batch takes its lengths from seqlens, not from {}", file_.name(), other));
    }
  }
}

void BatchFile::read_pages() {
  const std::int64_t sequences = attention::sequence_count(batch_);
  const std::string shape = fmt::format("{}, pages a sequence", sequences);
  batch_.block_table = block_table_ = integers_in(file_, "block_table", shape, 2);
  if (file_.at("block_table").shape[0] != sequences || block_table_.empty())
    refuse(file_, "block_table", fmt::format("[{}], with no zero", shape));
  if (!cu_seqlens_k_.empty()) return;
  seqlens_k_ = lengths_in(file_, "seqlens_k", sequences);
  // To assume full pages would take their unused slots for keys.
  if (seqlens_k_.empty())
    throw InputError(fmt::format("{}: a block table needs the lengths in seqlens_k", file_.name()));
}

void BatchFile::read_mask() {
  if (!is_padded() || has("block_table")) {
    throw InputError(
        fmt::format("{}: a mask needs q, k and v of [sequences, length, heads, dim], without a block table",
                    file_.name()));
  }
  const auto strides =
      mask_strides(file_, {batch_.q.entries, batch_.q.heads, batch_.q.tokens, batch_.k.tokens});
  const Tensor& tensor = file_.at("mask");
  MaskView& mask =
      batch_.mask = {nullptr, element_type_of(tensor), strides[0], strides[1], strides[2], strides[3]};
  if (tensor.dtype == "F64") {
    narrowed_bias_ = floats_in(file_, "mask");
    mask.data = narrowed_bias_.data();
    mask.bias_type = ElementType::kFloat32;
  } else if (mask.bias_type || tensor.dtype == "BOOL" || tensor.dtype == "U8") {
    mask.data = aligned_data("mask", attention::entry_bytes(mask));
  } else {
    refuse(file_, "mask", "BOOL or U8, or a bias in BF16, F16, F32 or F64");
  }
}

void BatchFile::read_slopes_and_sinks() {
  const std::vector each_head{batch_.q.heads};
  if (has("alibi_slopes")) {
    const std::vector each_sequence{attention::sequence_count(batch_), batch_.q.heads};
    if (const auto& shape = file_.at("alibi_slopes").shape; shape != each_head && shape != each_sequence)
      refuse(file_, "alibi_slopes",
             fmt::format("[{}] or [{}], one a head", batch_.q.heads, fmt::join(each_sequence, ", ")));
    alibi_slopes_ = floats_in(file_, "alibi_slopes");
  }
  if (has("sinks")) {
    if (file_.at("sinks").shape != each_head)
      refuse(file_, "sinks", fmt::format("[{}], one a head", batch_.q.heads));
    sinks_ = floats_in(file_, "sinks");
  }
  batch_.alibi_slopes = alibi_slopes_.span();
  batch_.sinks = sinks_.span();
}

void BatchFile::validate() const {
  if (batch_.pads_left && seqlens_q_.empty() && seqlens_k_.empty()) {
    throw InputError("padding on the left needs a batch of four dimensions with seqlens");
  }
  if (batch_.pads_left && !block_table_.empty()) throw InputError("pages cannot be padded on the left");
  attention::validate(batch_);
  const attention::Schedule schedule = attention::schedule_of(batch_);
  require_finite(file_, "q", batch_.type, batch_.q, schedule.queries);
  require_finite(file_, "k", batch_.type, batch_.k, schedule.keys, attention::pages_of(batch_));
  require_finite(file_, "v", batch_.type, batch_.v, schedule.keys, attention::pages_of(batch_));
  if (const MaskView& mask = batch_.mask; mask.bias_type) {
    require_numbers(file_, "mask", *mask.bias_type, mask.data,
                    attention::mask_bytes(batch_) / attention::entry_bytes(mask), -HUGE_VALF);
  }
  require_numbers(file_, "alibi_slopes", ElementType::kFloat32, alibi_slopes_.data(),
                  std::ssize(batch_.alibi_slopes), -FLT_MAX);
  require_numbers(file_, "sinks", ElementType::kFloat32, sinks_.data(), std::ssize(batch_.sinks), -HUGE_VALF);
}

std::vector<std::int64_t> BatchFile::out_shape() const {
  std::vector<std::int64_t> shape = file_.at("q").shape;
  shape.back() = batch_.v.dim;
  return shape;
}

std::vector<std::int64_t> BatchFile::lse_shape() const {
  if (is_padded()) return {batch_.q.entries, batch_.q.heads, batch_.q.tokens};
  return {batch_.q.heads, batch_.q.tokens};
}

AttendUpstream BatchFile::read_upstream(const AttendOutput& output) {
  if (const Tensor& d_out = file_.at("d_out");
      d_out.dtype != dtype_of(batch_.type) || d_out.shape != out_shape())
    refuse(file_, "d_out",
           fmt::format("{} [{}], as out is", dtype_of(batch_.type), fmt::join(out_shape(), ", ")));
  AttendUpstream upstream{.out = output.out, .lse = output.lse, .d_out = output.out};
  upstream.d_out.data = aligned_data("d_out", element_bytes(batch_.type));
  require_finite(file_, "d_out", batch_.type, upstream.d_out, attention::schedule_of(batch_).queries);
  if (!has("d_lse")) return upstream;
  if (file_.at("d_lse").shape != lse_shape())
    refuse(file_, "d_lse", fmt::format("[{}], as lse is", fmt::join(lse_shape(), ", ")));
  const HostBuffer<float> d_lse = floats_in(file_, "d_lse");
  require_numbers(file_, "d_lse", ElementType::kFloat32, d_lse.data(), std::ssize(d_lse), -FLT_MAX);
  d_lse_ = swap_axes(d_lse.span(), batch_.q.entries, batch_.q.heads);
  upstream.d_lse = d_lse_.data();
  return upstream;
}

void BatchFile::write_answer(const std::filesystem::path& path, const AttendOutput& output,
                             const AttendGradients* gradients) const {
  const std::vector<float> lse =
      swap_axes({output.lse, attention::lse_count(batch_)}, batch_.q.heads, batch_.q.entries);
  Tensors tensors{{"out", tensor_at(batch_.type, out_shape(), output.out.data)},
                  {"lse", tensor_at(ElementType::kFloat32, lse_shape(), lse.data())}};
  const auto add = [&](const std::string& name, const std::string& of, ElementType type, const void* data) {
    tensors[name] = tensor_at(type, file_.at(of).shape, data);
  };
  if (gradients != nullptr) {
    add("dq", "q", batch_.type, gradients->dq.data);
    add("dk", "k", batch_.type, gradients->dk.data);
    add("dv", "v", batch_.type, gradients->dv.data);
    if (batch_.mask.bias_type) add("d_mask", "mask", *batch_.mask.bias_type, gradients->d_bias.data);
    if (!batch_.sinks.empty()) add("d_sinks", "sinks", ElementType::kFloat32, gradients->d_sinks);
  }
  write_safetensors(path, tensors);
}

}  // namespace headroom::io
