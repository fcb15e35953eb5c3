// The three element types on the host: sizes, names, widening and rounding.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "headroom/attend.hpp"

namespace headroom::attention {

constexpr std::int64_t element_bytes(ElementType type) { return type == ElementType::kFloat32 ? 4 : 2; }

constexpr std::string_view element_name(ElementType type) {
  if (type == ElementType::kFloat32) {
    return "fp32";
  }
  return type == ElementType::kFloat16 ? "fp16" : "bf16";
}

/// The distance from 1 to the next number of the type.
constexpr double epsilon(ElementType type) {
  if (type == ElementType::kFloat32) {
    return 0x1p-23;
  }
  return type == ElementType::kFloat16 ? 0x1p-10 : 0x1p-7;
}

inline float from_bfloat16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }

inline float from_float16(std::uint16_t bits) {
  const std::uint32_t sign = (bits & 0x8000U) << 16U;
  const std::uint32_t rest = (bits & 0x7fffU) << 13U;
  if (rest >= 0x0f800000U) {
    return std::bit_cast<float>(sign | rest | 0x7f800000U);
  }
  // The product moves the exponent to float's bias, and normalises a subnormal on the way.
  return std::bit_cast<float>(sign | rest) * 0x1p112F;
}

/// Rounds to nearest, ties to even.
inline std::uint16_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t rounded = (bits + 0x7fffU + ((bits >> 16U) & 1U)) >> 16U;
  return static_cast<std::uint16_t>(std::isnan(value) ? 0x7fc0U : rounded);
}

/// Rounds to nearest, ties to even.
inline std::uint16_t to_float16(float value) {
  if (std::isnan(value)) {
    return 0x7e00U;
  }
  const std::uint32_t sign = (std::bit_cast<std::uint32_t>(value) >> 16U) & 0x8000U;
  const float size = std::min(std::fabs(value), 0x1p16F);
  if (size < 0x1p-14F) {
    // Floats near one half are spaced as the subnormals are, so the sum does the rounding.
    return static_cast<std::uint16_t>(sign | (std::bit_cast<std::uint32_t>(size + 0.5F) & 0x7ffU));
  }
  const auto bits = std::bit_cast<std::uint32_t>(size) - (112U << 23U);
  return static_cast<std::uint16_t>(sign | ((bits + 0xfffU + ((bits >> 13U) & 1U)) >> 13U));
}

inline float load_element(ElementType type, const void* data, std::int64_t index) {
  if (type == ElementType::kFloat32) {
    return static_cast<const float*>(data)[index];
  }
  const std::uint16_t bits = static_cast<const std::uint16_t*>(data)[index];
  return type == ElementType::kFloat16 ? from_float16(bits) : from_bfloat16(bits);
}

inline void store_element(ElementType type, void* data, std::int64_t index, float value) {
  if (type == ElementType::kFloat32) {
    static_cast<float*>(data)[index] = value;
  } else {
    static_cast<std::uint16_t*>(data)[index] =
        type == ElementType::kFloat16 ? to_float16(value) : to_bfloat16(value);
  }
}

inline float round_to(ElementType type, float value) {
  if (type == ElementType::kFloat32) {
    return value;
  }
  return type == ElementType::kFloat16 ? from_float16(to_float16(value)) : from_bfloat16(to_bfloat16(value));
}

}  // namespace headroom::attention
