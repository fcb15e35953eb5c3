#include "headroom/attend.hpp"

#include <array>
#include <utility>
#include <vector>

#include "attend_arrays.hpp"
#include "request.hpp"
#include "runtime/gpu_runtime.hpp"
#include "short_sequences.hpp"

namespace headroom::python {
namespace {

using namespace nb::literals;
using Input = nb::ndarray<nb::ro>;
using Output = nb::ndarray<>;
using Lse = nb::ndarray<float, nb::c_contig>;

/// Offsets, lengths or pages. Host ones are copied: they may be int64, or pinned and so read after the call
/// returns.
class BatchIndices {
 public:
  BatchIndices() = default;

  BatchIndices(std::string_view name, const Input& array, std::size_t axes = 1) {
    if (!array.is_valid()) return;
    name_ = name;
    device_ = device_of(array, name);
    const bool narrow = array.dtype() == nb::dtype<std::int32_t>();
    if (array.ndim() != axes || !(narrow || array.dtype() == nb::dtype<std::int64_t>())) {
      throw InputError(
          fmt::format("{} must be a {} of int32 or int64", name, axes == 1 ? "vector" : "matrix"));
    }
    rows_ = array.shape_ptr()[0];
    const std::int64_t columns = axes == 1 ? 1 : array.shape_ptr()[1];
    if (!device_.is_gpu()) {
      narrow ? copy<std::int32_t>(array, columns) : copy<std::int64_t>(array, columns);
    } else if (narrow && (rows_ <= 1 || array.stride(0) == columns) &&
               (columns <= 1 || array.stride(1) == 1)) {
      on_gpu_ = {static_cast<const std::int32_t*>(array.data()), array.size()};
    } else {
      throw InputError(fmt::format("on a GPU, {} must be int32 and contiguous", name));
    }
  }

  [[nodiscard]] bool is_given() const { return !name_.empty(); }
  [[nodiscard]] std::string_view name() const { return name_; }
  [[nodiscard]] std::int64_t rows() const { return rows_; }
  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] std::span<const std::int32_t> values() const { return device_.is_gpu() ? on_gpu_ : on_host_; }

 private:
  template <class Integer>
  void copy(const Input& array, std::int64_t columns) {
    on_host_.resize(array.size());
    const std::int64_t column_stride = array.stride(array.ndim() - 1);
    for (std::int64_t i = 0; i < std::ssize(on_host_); ++i) {
      const Integer index = static_cast<const Integer*>(
          array.data())[i / columns * array.stride(0) + i % columns * column_stride];
      if (!std::in_range<std::int32_t>(index)) {
        throw InputError(fmt::format("{}[{}] is {}, which int32 cannot hold", name_, i / columns, index));
      }
      on_host_[i] = static_cast<std::int32_t>(index);
    }
  }

  std::string_view name_;
  Device device_ = Device::cpu();
  std::int64_t rows_ = 0;
  std::span<const std::int32_t> on_gpu_;
  std::vector<std::int32_t> on_host_;
};

/// Both sides' offsets, both sides' lengths, and the block table.
using AllIndices = std::array<BatchIndices, 5>;

/// The library knows one place for them all, and would take empty ones for none.
Device place_of(const AllIndices& all, std::int64_t sequences, Device device) {
  const BatchIndices* first = nullptr;
  for (std::size_t i = 0; i < all.size(); ++i) {
    const BatchIndices& indices = all.at(i);
    if (!indices.is_given()) continue;
    if (first == nullptr) first = &indices;
    if (indices.device() != first->device()) {
      throw InputError(fmt::format("{} is on {}, but {} is on {}", indices.name(),
                                   to_string(indices.device()), first->name(), to_string(first->device())));
    }
    const bool are_offsets = i < 2;
    if (!are_offsets && indices.rows() != sequences) {
      throw InputError(fmt::format("{} has {} entries, but there are {} sequences", indices.name(),
                                   indices.rows(), sequences));
    }
    if (indices.values().empty() && (are_offsets || sequences > 0)) {
      throw InputError(fmt::format("{} is empty", indices.name()));
    }
  }
  return first == nullptr ? device : first->device();
}

MaskView mask_of(const Input& mask, const Input& q, const AttendBatch& batch) {
  if (!mask.is_valid()) return {};
  if (!batch.cu_seqlens_q.empty() || !batch.block_table.empty()) {
    throw InputError("a mask is for a padded batch, and cannot go with offsets or a block table");
  }
  const auto bias_type = floating_type(mask);
  if (!bias_type && mask.dtype() != nb::dtype<bool>())
    throw InputError("the mask must be boolean or floating");
  require_beside_q("the mask", device_of(mask, "the mask"), q);
  const std::array scores{batch.q.entries, batch.q.heads, batch.q.tokens, batch.k.tokens};
  const auto shape = shape_of(mask);
  std::array<std::int64_t, 4> strides{};
  for (std::size_t back = 1; back <= shape.size(); ++back) {
    const std::size_t axis = shape.size() - back;
    if (back > scores.size() || (shape[axis] != 1 && shape[axis] != scores.at(scores.size() - back))) {
      throw InputError(fmt::format("the mask is [{}], which does not broadcast to [{}]",
                                   fmt::join(shape, ", "), fmt::join(scores, ", ")));
    }
    if (shape[axis] > 1) strides.at(strides.size() - back) = mask.stride(axis);
  }
  return {mask.data(), bias_type, strides[0], strides[1], strides[2], strides[3]};
}

void attend_arrays(Request& request, const AttendArguments& arguments, bool heads_first,
                   const nb::object& even_offsets, const Input& q, const Input& k, const Input& v,
                   const Input& cu_seqlens_q, const Input& cu_seqlens_k, const Input& seqlens_q,
                   const Input& seqlens_k, const Input& block_table, const Input& mask,
                   const HeadFactors& alibi_slopes, const HeadFactors& sinks, const Output& out,
                   const Lse& lse) {
  const AllIndices indices{BatchIndices("cu_seqlens_q", cu_seqlens_q),
                           BatchIndices("cu_seqlens_k", cu_seqlens_k), BatchIndices("seqlens_q", seqlens_q),
                           BatchIndices("seqlens_k", seqlens_k), BatchIndices("block_table", block_table, 2)};
  const Axes padded = heads_first ? Axes::kHeadsFirst : Axes::kPadded;
  const Axes query_axes = cu_seqlens_q.is_valid() ? Axes::kPacked : padded;
  const Axes key_axes = block_table.is_valid() ? Axes::kPaged : query_axes;
  AttendBatch batch{
      .type = type_of(q),
      .q = heads_of<const void>("q", q, q, query_axes),
      .k = heads_of<const void>("k", k, q, key_axes),
      .v = heads_of<const void>("v", v, q, key_axes),
      .cu_seqlens_q = indices[0].values(),
      .cu_seqlens_k = indices[cu_seqlens_k.is_valid() || block_table.is_valid() ? 1 : 0].values(),
      .device = device_of(q, "q"),
      .seqlens_q = indices[2].values(),
      .seqlens_k = indices[3].values(),
      .pads_left = pads_left(arguments),
      .block_table = indices[4].values()};
  const std::int64_t sequences = cu_seqlens_q.is_valid() ? indices[0].rows() - 1 : batch.q.entries;
  if (key_axes == padded && batch.k.entries != sequences) {
    throw InputError(fmt::format("q has {} sequences, but k has {}", sequences, batch.k.entries));
  }
  batch.offsets_device = place_of(indices, sequences, batch.device);
  batch.mask = mask_of(mask, q, batch);
  batch.alibi_slopes = factors_of("alibi_slopes", alibi_slopes, q, batch.q.heads, sequences);
  batch.sinks = factors_of("sinks", sinks, q, batch.q.heads);
  AttendOutput output{.out = heads_of<void>("out", out, q, query_axes),
                      .lse = lse.is_valid() ? lse.data() : nullptr};
  const ShortSequences packed(batch, output, even_offsets);
  const auto options = request.applied_to(attend_options(arguments));
  const AttendResult result = request.run([&] { return attend(batch, output, options); });
  if (result.check) require_passed(*result.check);
}

void wait_for_default_stream(const Input& array) {
  const Device device = device_of(array, "the array");
  const nb::gil_scoped_release released;
  if (device.is_gpu()) gpu_runtime().synchronize(gpu_queue(device.index));
}

}  // namespace

void bind_attend(nb::module_& module) {
  module.def("attend", &attend_arrays, "request"_a, "options"_a, "heads_first"_a, "even_offsets"_a.none(),
             "q"_a, "k"_a, "v"_a, "cu_seqlens_q"_a.none(), "cu_seqlens_k"_a.none(), "seqlens_q"_a.none(),
             "seqlens_k"_a.none(), "block_table"_a.none(), "mask"_a.none(), "alibi_slopes"_a.none(),
             "sinks"_a.none(), "out"_a.noconvert(), "lse"_a.noconvert().none());
  module.def("wait_for_default_stream", &wait_for_default_stream, "array"_a);
}

}  // namespace headroom::python
