// The types of matrix multiplication: their names, their storage, and how exact their sums are.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string_view>

#include "headroom/probe.hpp"

namespace headroom::ceilings {

inline constexpr std::array kProductTypes{ProductType::kFp64, ProductType::kFp32, ProductType::kTf32,
                                          ProductType::kFp16, ProductType::kBf16, ProductType::kFp8,
                                          ProductType::kInt8};

enum class Format : std::uint8_t { kFp64, kFp32, kFp16, kBf16, kE4m3, kInt8, kInt32 };

struct ProductTraits {
  std::string_view name;
  Format operands;
  Format answer;
  double tolerance;  ///< An entry's allowed error, relative to its size plus the 2-norm of its terms.
};

const ProductTraits& traits_of(ProductType type);

/// Throws InputError, with the names that there are.
ProductType parse_product_type(std::string_view name);

std::size_t bytes_of(Format format);

/// An element of a finite array.
double load(Format format, std::span<const std::byte> elements, std::size_t index);

/// Null when that type is not listed or has no rate.
const ProbeProduct* find_product(std::span<const ProbeProduct> products, ProductType type);

/// The FLOPs per byte from which arithmetic, not memory, is the limit. It is 0 if a figure is missing.
constexpr double ridge_point(double flops, double memory_bandwidth) {
  return memory_bandwidth > 0 ? flops / memory_bandwidth : 0;
}

}  // namespace headroom::ceilings
