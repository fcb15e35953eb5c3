#include "attend_batch.hpp"

namespace headroom::python {
namespace {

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

template <class Array>
void take_array(const nb::tuple& arrays, std::size_t index, Array& array) {
  if (const nb::handle given = arrays[index]; !given.is_none() && !nb::try_cast(given, array))
    throw nb::type_error("an array of attention has a type or a layout that cannot be read");
}

}  // namespace

BatchArrays::BatchArrays(const nb::tuple& arrays) {
  std::size_t index = 0;
  for (Input* array : {&q, &k, &v, &cu_seqlens_q, &cu_seqlens_k, &seqlens_q, &seqlens_k, &block_table, &mask})
    take_array(arrays, index++, *array);
  take_array(arrays, index++, alibi_slopes);
  take_array(arrays, index++, sinks);
  take_array(arrays, index, dropout_offset);
  if (!q.is_valid() || !k.is_valid() || !v.is_valid()) throw nb::type_error("q, k and v must be arrays");
}

BatchOfArrays::BatchOfArrays(const nb::tuple& arrays, const AttendArguments& arguments, bool heads_first)
    : arrays_(arrays),
      indices_{BatchIndices("cu_seqlens_q", arrays_.cu_seqlens_q),
               BatchIndices("cu_seqlens_k", arrays_.cu_seqlens_k),
               BatchIndices("seqlens_q", arrays_.seqlens_q), BatchIndices("seqlens_k", arrays_.seqlens_k),
               BatchIndices("block_table", arrays_.block_table, 2)} {
  const Input& q = arrays_.q;
  const bool is_packed = arrays_.cu_seqlens_q.is_valid();
  const bool is_paged = arrays_.block_table.is_valid();
  const Axes padded = heads_first ? Axes::kHeadsFirst : Axes::kPadded;
  query_axes_ = is_packed ? Axes::kPacked : padded;
  const Axes key_axes = is_paged ? Axes::kPaged : query_axes_;
  batch = {.type = type_of(q),
           .q = view_of<const void>("q", q),
           .k = heads_of<const void>("k", arrays_.k, q, key_axes),
           .v = heads_of<const void>("v", arrays_.v, q, key_axes),
           .cu_seqlens_q = indices_[0].values(),
           .cu_seqlens_k = indices_[arrays_.cu_seqlens_k.is_valid() || is_paged ? 1 : 0].values(),
           .device = device_of(q, "q"),
           .seqlens_q = indices_[2].values(),
           .seqlens_k = indices_[3].values(),
           .pads_left = pads_left(arguments),
           .block_table = indices_[4].values()};
  const std::int64_t sequences = is_packed ? indices_[0].rows() - 1 : batch.q.entries;
  if (key_axes == padded && batch.k.entries != sequences) {
    throw InputError(fmt::format("q has {} sequences, but k has {}", sequences, batch.k.entries));
  }
  batch.offsets_device = place_of(indices_, sequences, batch.device);
  batch.mask = mask();
  batch.alibi_slopes = factors_of("alibi_slopes", arrays_.alibi_slopes, q, batch.q.heads, sequences);
  batch.sinks = factors_of("sinks", arrays_.sinks, q, batch.q.heads);
  if (const auto& offset = arrays_.dropout_offset; offset.is_valid()) {
    require_beside_q("the seed of dropout", device_of(offset, "the seed of dropout"), q);
    batch.dropout_offset = reinterpret_cast<const std::uint64_t*>(offset.data());
  }
}

std::array<std::int64_t, 4> BatchOfArrays::strides_over_scores(std::string_view name,
                                                               const Input& array) const {
  require_beside_q(name, device_of(array, name), arrays_.q);
  const std::array scores{batch.q.entries, batch.q.heads, batch.q.tokens, batch.k.tokens};
  const auto shape = shape_of(array);
  std::array<std::int64_t, 4> strides{};
  for (std::size_t back = 1; back <= shape.size(); ++back) {
    const std::size_t axis = shape.size() - back;
    if (back > scores.size() || (shape[axis] != 1 && shape[axis] != scores.at(scores.size() - back))) {
      throw InputError(fmt::format("{} is [{}], which does not broadcast to [{}]", name,
                                   fmt::join(shape, ", "), fmt::join(scores, ", ")));
    }
    if (shape[axis] > 1) strides.at(strides.size() - back) = array.stride(axis);
  }
  return strides;
}

MaskView BatchOfArrays::mask() const {
  const Input& array = arrays_.mask;
  if (!array.is_valid()) return {};
  if (!batch.cu_seqlens_q.empty() || !batch.block_table.empty()) {
    throw InputError("a mask is for a padded batch, and cannot go with offsets or a block table");
  }
  const auto bias_type = floating_type(array);
  if (!bias_type && array.dtype() != nb::dtype<bool>())
    throw InputError("the mask must be boolean or floating");
  const auto strides = strides_over_scores("the mask", array);
  return {array.data(), bias_type, strides[0], strides[1], strides[2], strides[3]};
}

}  // namespace headroom::python
