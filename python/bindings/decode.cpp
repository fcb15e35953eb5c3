#include "headroom/decode.hpp"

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

void decode_arrays(Request& request, const AttendArguments& arguments, const Input& q, const Input& k_cache,
                   const Input& v_cache, const Input& k, const Input& v, const CacheIndices& cache_seqlens,
                   const CacheIndices& block_table, const Input& out, const StepLse& lse) {
  const HeldIndices lengths("cache_seqlens", cache_seqlens);
  const HeldIndices table("block_table", block_table);
  const DecodeBatch batch{.type = type_of(q),
                          .q = entries_of("q", q, q),
                          .k_cache = entries_of("k_cache", k_cache, q),
                          .v_cache = entries_of("v_cache", v_cache, q),
                          .new_k = entries_of("k", k, q),
                          .new_v = entries_of("v", v, q),
                          .cache_seqlens = lengths.values(),
                          .block_table = table.values(),
                          .device = device_of(q, "q"),
                          .lengths_device = lengths.device(),
                          .table_device = table.device()};
  const DecodeOutput output{.out = entries_of("out", out, q), .lse = lse.is_valid() ? lse.data() : nullptr};
  const auto options = request.applied_to(attend_options(arguments));
  const AttendResult result = request.run([&] { return decode(batch, output, options); });
  if (result.check) require_passed(*result.check);
}

}  // namespace

void bind_decode(nb::module_& module) {
  module.def("decode", &decode_arrays, "request"_a, "options"_a, "q"_a, "k_cache"_a.noconvert(),
             "v_cache"_a.noconvert(), "k"_a.none(), "v"_a.none(), "cache_seqlens"_a, "block_table"_a.none(),
             "out"_a.noconvert(), "lse"_a.noconvert().none());
}

}  // namespace headroom::python
