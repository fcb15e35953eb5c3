#include "headroom/attend.hpp"

#include <utility>

#include "attend_arrays.hpp"
#include "request.hpp"
#include "runtime/gpu_runtime.hpp"

namespace headroom::python {
namespace {

using namespace nb::literals;
using Input = nb::ndarray<nb::ro>;
using Output = nb::ndarray<>;
using Lse = nb::ndarray<float, nb::ndim<2>, nb::c_contig>;

/// Offsets or lengths. Host ones are copied: they may be int64, or pinned and so read after the call returns.
class Offsets {
 public:
  Offsets(std::string_view name, const Input& array) : device_(device_of(array, name)) {
    const bool narrow = array.dtype() == nb::dtype<std::int32_t>();
    if (array.ndim() != 1 || !(narrow || array.dtype() == nb::dtype<std::int64_t>())) {
      throw InputError(fmt::format("{} must be a vector of int32 or int64", name));
    }
    if (!device_.is_gpu()) {
      narrow ? copy<std::int32_t>(name, array) : copy<std::int64_t>(name, array);
    } else if (narrow && (array.stride(0) == 1 || array.size() <= 1)) {
      on_gpu_ = {static_cast<const std::int32_t*>(array.data()), array.size()};
    } else {
      throw InputError(fmt::format("on a GPU, {} must be int32 and contiguous", name));
    }
  }

  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] std::span<const std::int32_t> values() const { return device_.is_gpu() ? on_gpu_ : on_host_; }

 private:
  template <class Integer>
  void copy(std::string_view name, const Input& array) {
    on_host_.resize(array.size());
    for (std::int64_t i = 0; i < std::ssize(on_host_); ++i) {
      const Integer offset = static_cast<const Integer*>(array.data())[i * array.stride(0)];
      if (!std::in_range<std::int32_t>(offset)) {
        throw InputError(fmt::format("{}[{}] is {}, which int32 cannot hold", name, i, offset));
      }
      on_host_[i] = static_cast<std::int32_t>(offset);
    }
  }

  Device device_;
  std::span<const std::int32_t> on_gpu_;
  std::vector<std::int32_t> on_host_;
};

std::optional<Offsets> lengths_of(std::string_view name, const Input& array, const Offsets& offsets) {
  if (!array.is_valid()) return std::nullopt;
  Offsets lengths(name, array);
  if (lengths.device() != offsets.device()) {
    throw InputError(fmt::format("{} is on {}, but the offsets are on {}", name, to_string(lengths.device()),
                                 to_string(offsets.device())));
  }
  // The library would take an empty vector for no padding.
  if (const auto sequences = std::ssize(offsets.values()) - 1; std::ssize(lengths.values()) != sequences) {
    throw InputError(
        fmt::format("{} has {} entries, but there are {} sequences", name, array.size(), sequences));
  }
  return lengths;
}

std::span<const std::int32_t> values_of(const std::optional<Offsets>& lengths) {
  return lengths ? lengths->values() : std::span<const std::int32_t>();
}

void attend_arrays(const Input& q, const Input& k, const Input& v, const Input& cu_seqlens_q,
                   const Input& cu_seqlens_k, const Input& seqlens_q, const Input& seqlens_k,
                   const Output& out, const Lse& lse, Request& request, const AttendArguments& arguments) {
  const Offsets queries("cu_seqlens_q", cu_seqlens_q);
  const Offsets keys("cu_seqlens_k", cu_seqlens_k);
  if (keys.device() != queries.device()) throw InputError("cu_seqlens_q and cu_seqlens_k are on two devices");
  const auto real_queries = lengths_of("seqlens_q", seqlens_q, queries);
  const auto real_keys = lengths_of("seqlens_k", seqlens_k, keys);
  const AttendBatch batch{.type = type_of(q),
                          .q = heads_of<const void>("q", q, q),
                          .k = heads_of<const void>("k", k, q),
                          .v = heads_of<const void>("v", v, q),
                          .cu_seqlens_q = queries.values(),
                          .cu_seqlens_k = keys.values(),
                          .device = device_of(q, "q"),
                          .offsets_device = queries.device(),
                          .seqlens_q = values_of(real_queries),
                          .seqlens_k = values_of(real_keys),
                          .pads_left = pads_left(arguments)};
  const AttendOutput output{.out = heads_of<void>("out", out, q),
                            .lse = lse.is_valid() ? lse.data() : nullptr};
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
  module.def("attend", &attend_arrays, "q"_a, "k"_a, "v"_a, "cu_seqlens_q"_a, "cu_seqlens_k"_a,
             "seqlens_q"_a.none(), "seqlens_k"_a.none(), "out"_a.noconvert(), "lse"_a.noconvert().none(),
             "request"_a, "options"_a);
  module.def("wait_for_default_stream", &wait_for_default_stream, "array"_a);
}

}  // namespace headroom::python
