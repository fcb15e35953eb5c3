#include "headroom/decode.hpp"

#include <optional>
#include <vector>

#include "arrays.hpp"
#include "attend_arrays.hpp"
#include "request.hpp"

namespace headroom::python {
namespace {

using namespace nb::literals;
using Input = nb::ndarray<nb::ro>;
using CacheIndices = nb::ndarray<const std::int32_t, nb::c_contig>;
using StepLse = nb::ndarray<float, nb::ndim<3>, nb::c_contig>;

/// Writable whatever the array is: the package refuses to append to a read-only cache.
EntriesView<void> entries_of(std::string_view name, const Input& array, const Input& q) {
  if (!array.is_valid()) return {};
  if (array.ndim() != 4) {
    throw InputError(
        fmt::format("{} must be [batch, tokens, heads, dim], but has {} axes", name, array.ndim()));
  }
  if (array.dtype() != q.dtype()) throw InputError(fmt::format("{} and q differ in type", name));
  require_beside_q(name, device_of(array, name), q);
  if (array.stride(3) != 1 && array.shape(3) > 1 && array.size() > 0) {
    throw InputError(fmt::format("the last axis of {} must be contiguous", name));
  }
  return {.data = const_cast<void*>(array.data()),  // NOLINT(cppcoreguidelines-pro-type-const-cast)
          .entries = array.shape_ptr()[0],
          .tokens = array.shape_ptr()[1],
          .heads = array.shape_ptr()[2],
          .dim = array.shape_ptr()[3],
          .entry_stride = array.stride(0),
          .token_stride = array.stride(1),
          .head_stride = array.stride(2)};
}

/// Indices in host memory are copied: they may be pinned, and so read after the call has returned.
class HeldIndices {
 public:
  HeldIndices(std::string_view name, const CacheIndices& array) {
    if (!array.is_valid()) return;
    device_ = device_of(array, name);
    values_ = {array.data(), array.size()};
    if (!device_.is_gpu()) on_host_.assign(values_.begin(), values_.end());
  }

  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] std::span<const std::int32_t> values() const { return device_.is_gpu() ? values_ : on_host_; }

 private:
  Device device_ = Device::cpu();
  std::span<const std::int32_t> values_;
  std::vector<std::int32_t> on_host_;
};

/// [positions, rotary_dim / 2]
HeadsView<const void> angles_of(std::string_view name, const Input& array, const Input& q) {
  if (!array.is_valid()) return {};
  if (array.ndim() != 2 || array.size() == 0 || (array.stride(1) != 1 && array.shape(1) > 1)) {
    throw InputError(
        fmt::format("{} must be [positions, rotary_dim / 2] with a contiguous last axis, but is [{}]", name,
                    fmt::join(shape_of(array), ", ")));
  }
  require_beside_q(name, device_of(array, name), q);
  return {.data = array.data(),
          .tokens = array.shape_ptr()[0],
          .heads = 1,
          .dim = array.shape_ptr()[1],
          .token_stride = array.stride(0)};
}

std::optional<ElementType> rotary_type_of(const Input& cos, const Input& sin) {
  if (!cos.is_valid() && !sin.is_valid()) return std::nullopt;
  if (!cos.is_valid() || !sin.is_valid() || cos.dtype() != sin.dtype()) {
    throw InputError("rotary_cos and rotary_sin must be given together, in one type");
  }
  return type_of(cos, "rotary_cos");
}

void decode_arrays(Request& request, const AttendArguments& arguments, bool rotary_interleaved,
                   const Input& q, const Input& k_cache, const Input& v_cache, const Input& k, const Input& v,
                   const CacheIndices& cache_seqlens, const CacheIndices& block_table,
                   const CacheIndices& cache_leftpad, const Input& rotary_cos, const Input& rotary_sin,
                   const HeadFactors& alibi_slopes, const Input& out, const StepLse& lse) {
  const HeldIndices lengths("cache_seqlens", cache_seqlens);
  const HeldIndices table("block_table", block_table);
  const HeldIndices leftpad("cache_leftpad", cache_leftpad);
  if (cache_leftpad.is_valid() && leftpad.device() != lengths.device()) {
    throw InputError("cache_leftpad and cache_seqlens are on two devices");
  }
  const EntriesView<void> queries = entries_of("q", q, q);
  const DecodeBatch batch{
      .type = type_of(q),
      .q = queries,
      .k_cache = entries_of("k_cache", k_cache, q),
      .v_cache = entries_of("v_cache", v_cache, q),
      .new_k = entries_of("k", k, q),
      .new_v = entries_of("v", v, q),
      .cache_seqlens = lengths.values(),
      .block_table = table.values(),
      .device = device_of(q, "q"),
      .lengths_device = lengths.device(),
      .table_device = table.device(),
      .rotary_cos = angles_of("rotary_cos", rotary_cos, q),
      .rotary_sin = angles_of("rotary_sin", rotary_sin, q),
      .rotary_type = rotary_type_of(rotary_cos, rotary_sin),
      .rotary_interleaved = rotary_interleaved,
      .cache_leftpad = leftpad.values(),
      .alibi_slopes = factors_of("alibi_slopes", alibi_slopes, q, queries.heads, queries.entries)};
  const DecodeOutput output{.out = entries_of("out", out, q), .lse = lse.is_valid() ? lse.data() : nullptr};
  const auto options = request.applied_to(attend_options(arguments));
  const AttendResult result = request.run([&] { return decode(batch, output, options); });
  if (result.check) require_passed(*result.check);
}

}  // namespace

void bind_decode(nb::module_& module) {
  module.def("decode", &decode_arrays, "request"_a, "options"_a, "rotary_interleaved"_a, "q"_a,
             "k_cache"_a.noconvert(), "v_cache"_a.noconvert(), "k"_a.none(), "v"_a.none(), "cache_seqlens"_a,
             "block_table"_a.none(), "cache_leftpad"_a.none(), "rotary_cos"_a.none(), "rotary_sin"_a.none(),
             "alibi_slopes"_a.none(), "out"_a.noconvert(), "lse"_a.noconvert().none());
}

}  // namespace headroom::python
