#include "io/tensors/batch_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "attention/forward/job.hpp"
#include "headroom/error.hpp"

namespace headroom::io {
namespace {

std::string dtype_of(ElementType type) { return element_traits(type).safetensors_name; }

[[noreturn]] void refuse(const SafetensorsFile& file, const std::string& name, std::string_view wanted) {
  const Tensor& tensor = file.at(name);
  throw InputError(fmt::format("{}: {} is {:.12} [{}], but it must be {}", file.name(), name, tensor.dtype,
                               fmt::join(tensor.shape, ", "), wanted));
}

ElementType element_type_of(const SafetensorsFile& file) {
  for (const ElementType type : kElementTypes) {
    if (file.at("q").dtype == dtype_of(type)) return type;
  }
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
                                      std::string_view count) {
  const Tensor& tensor = file.at(name);
  if (tensor.shape.size() == 1 && tensor.dtype == "I32") return integers_as<std::int32_t>(file, name);
  if (tensor.shape.size() == 1 && tensor.dtype == "I64") return integers_as<std::int64_t>(file, name);
  refuse(file, name, fmt::format("I32 or I64 [{}]", count));
}

/// Empty when the file gives none for this side.
std::vector<std::int32_t> lengths_in(const SafetensorsFile& file, const std::string& own_name) {
  const std::string name = file.tensors().contains(own_name) ? own_name : "seqlens";
  if (!file.tensors().contains(name)) return {};
  const std::int64_t sequences = file.at("q").shape[0];
  std::vector<std::int32_t> lengths = integers_in(file, name, "sequences");
  if (std::ssize(lengths) != sequences) refuse(file, name, fmt::format("[{}], one a sequence", sequences));
  return lengths;
}

std::vector<std::int32_t> even_offsets(const Tensor& padded) {
  std::vector<std::int32_t> offsets(padded.shape[0] + 1);
  for (std::int64_t i = 0; i < std::ssize(offsets); ++i) {
    offsets[i] = static_cast<std::int32_t>(i * padded.shape[1]);
  }
  return offsets;
}

void require_padded_shape(const SafetensorsFile& file, const std::string& name) {
  const std::vector<std::int64_t>& shape = file.at(name).shape;
  const std::int64_t sequences = file.at("q").shape[0];
  if (shape.size() != 4 || shape[0] != sequences) {
    refuse(file, name, fmt::format("[{}, length, heads, dim], as q is", sequences));
  }
  // If no extent is zero, the size of the file bounds each of them.
  if (std::ranges::min(shape) == 0 || !std::in_range<std::int32_t>(shape[0] * shape[1])) {
    refuse(file, name, "[sequences, length, heads, dim], with no zero and fewer than 2^31 tokens");
  }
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

void require_finite(const SafetensorsFile& file, const std::string& name, ElementType type,
                    const attention::Heads& view, const attention::Packing& packing) {
  std::int64_t first = attention::element_count(view);
#pragma omp parallel reduction(min : first)
  for (int sequence = 0; sequence < packing.sequences; ++sequence) {
    const attention::Span real = attention::real_tokens(packing, sequence);
#pragma omp for nowait
    for (std::int64_t i = real.begin * view.token_stride; i < real.end * view.token_stride; ++i) {
      if (!std::isfinite(load_element(type, view.data, i))) first = std::min(first, i);
    }
  }
  if (first == attention::element_count(view)) return;
  const bool is_nan = std::isnan(load_element(type, view.data, first));
  throw InputError(
      fmt::format("{}{} is {}", name, position_in(file.at(name), first), is_nan ? "NaN" : "infinite"));
}

/// From [heads, sequences, length] to [sequences, heads, length].
std::vector<float> sequences_first(std::span<const float> lse, std::int64_t sequences, std::int64_t heads) {
  const std::int64_t length = std::ssize(lse) / (sequences * heads);
  std::vector<float> moved(lse.size());
  for (std::int64_t row = 0; row < sequences * heads; ++row) {
    std::copy_n(&lse[(row % heads * sequences + row / heads) * length], length, &moved[row * length]);
  }
  return moved;
}

}  // namespace

BatchFile::BatchFile(const std::filesystem::path& path, bool pads_left)
    : file_(path), batch_{.type = element_type_of(file_), .pads_left = pads_left} {
  batch_.q = view_of("q");
  batch_.k = view_of("k");
  batch_.v = view_of("v");
  is_padded() ? read_padding() : read_offsets();
  batch_.cu_seqlens_q = cu_seqlens_q_;
  batch_.cu_seqlens_k = cu_seqlens_k_;
  batch_.seqlens_q = seqlens_q_;
  batch_.seqlens_k = seqlens_k_;
  try {
    validate();
  } catch (const InputError& error) {
    require_unchanged();
    throw InputError(fmt::format("{}: {}", file_.name(), error.what()));
  }
}

HeadsView<const void> BatchFile::view_of(const std::string& name) {
  const Tensor& tensor = file_.at(name);
  if (tensor.dtype != dtype_of(batch_.type)) refuse(file_, name, dtype_of(batch_.type) + ", as q is");
  is_padded() ? require_padded_shape(file_, name) : require_packed_shape(file_, name);
  const std::byte* data = tensor.bytes.data();
  if (reinterpret_cast<std::uintptr_t>(data) % element_bytes(batch_.type) != 0) {
    const auto& copy = aligned_copies_.emplace_back(tensor.bytes.size(), name);
    std::ranges::copy(tensor.bytes, copy.data());
    data = copy.data();
  }
  const std::vector<std::int64_t>& shape = tensor.shape;
  if (is_padded()) return {.data = data, .tokens = shape[0] * shape[1], .heads = shape[2], .dim = shape[3]};
  return {.data = data, .tokens = shape[0], .heads = shape[1], .dim = shape[2]};
}

void BatchFile::read_offsets() {
  const Tensors& tensors = file_.tensors();
  const bool shared = tensors.contains("cu_seqlens") && !tensors.contains("cu_seqlens_q") &&
                      !tensors.contains("cu_seqlens_k");
  cu_seqlens_q_ = integers_in(file_, shared ? "cu_seqlens" : "cu_seqlens_q", "sequences + 1");
  cu_seqlens_k_ = integers_in(file_, shared ? "cu_seqlens" : "cu_seqlens_k", "sequences + 1");
}

void BatchFile::read_padding() {
  cu_seqlens_q_ = even_offsets(file_.at("q"));
  cu_seqlens_k_ = even_offsets(file_.at("k"));
  seqlens_q_ = lengths_in(file_, "seqlens_q");
  seqlens_k_ = lengths_in(file_, "seqlens_k");
  if (!seqlens_q_.empty() || !seqlens_k_.empty()) return;
  // To ignore these would take the padding for real tokens.
  for (const char* other : {"cu_seqlens", "cu_seqlens_q", "cu_seqlens_k", "attention_mask"}) {
    if (file_.tensors().contains(other)) {
      throw InputError(
          fmt::format("{}: a padded batch takes its lengths from seqlens, not from {}", file_.name(), other));
    }
  }
}

void BatchFile::validate() const {
  if (batch_.pads_left && seqlens_q_.empty() && seqlens_k_.empty()) {
    throw InputError("padding on the left needs a batch of four dimensions with seqlens");
  }
  attention::validate(batch_);
  const attention::Schedule schedule = attention::schedule_of(batch_);
  require_finite(file_, "q", batch_.type, batch_.q, schedule.queries);
  require_finite(file_, "k", batch_.type, batch_.k, schedule.keys);
  require_finite(file_, "v", batch_.type, batch_.v, schedule.keys);
}

void BatchFile::write_answer(const std::filesystem::path& path, const AttendOutput& output) const {
  const Tensor& q = file_.at("q");
  const Tensor out{.dtype = q.dtype,
                   .shape = q.shape,
                   .bytes = {static_cast<const std::byte*>(output.out.data), q.bytes.size()}};
  const std::span<const float> rows(output.lse, batch_.q.heads * batch_.q.tokens);
  Tensor lse{.dtype = "F32", .shape = {batch_.q.heads, batch_.q.tokens}, .bytes = std::as_bytes(rows)};
  std::vector<float> moved;
  if (is_padded()) {
    moved = sequences_first(rows, q.shape[0], batch_.q.heads);
    lse.shape = {q.shape[0], batch_.q.heads, q.shape[1]};
    lse.bytes = std::as_bytes(std::span(moved));
  }
  write_safetensors(path, {{"out", out}, {"lse", lse}});
}

}  // namespace headroom::io
