// The arrays of a call of attention, as the library's batch.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "attend_arrays.hpp"

namespace headroom::python {

using Input = nb::ndarray<nb::ro>;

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

/// The package's `Batch`, field for field.
struct BatchArrays {
  Input q, k, v, cu_seqlens_q, cu_seqlens_k, seqlens_q, seqlens_k, block_table, mask;
  HeadFactors alibi_slopes, sinks;
  nb::ndarray<const std::int64_t, nb::shape<1>> dropout_offset;

  explicit BatchArrays(const nb::tuple& arrays);
};

class BatchOfArrays {
 public:
  BatchOfArrays(const nb::tuple& arrays, const AttendArguments& arguments, bool heads_first);

  AttendBatch batch;

  /// For another tensor with the axes of q.
  template <class Void>
  [[nodiscard]] HeadsView<Void> view_of(std::string_view name, const auto& array) const {
    return heads_of<Void>(name, array, arrays_.q, query_axes_);
  }

  /// For the mask or its gradient. An axis of length 1 gets a stride of 0.
  [[nodiscard]] std::array<std::int64_t, 4> strides_over_scores(std::string_view name,
                                                                const Input& array) const;

 private:
  [[nodiscard]] MaskView mask() const;

  BatchArrays arrays_;
  AllIndices indices_;
  Axes query_axes_;
};

}  // namespace headroom::python
