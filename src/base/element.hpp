// The table of tensor element types, and their conversions on the host.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/host_device.hpp"
#include "headroom/attend.hpp"

namespace headroom {

struct ElementTraits {
  const char* name;
  const char* safetensors_name;
  std::int64_t bytes;
  double epsilon;  ///< The distance from 1 to the next number of the type.
  double smallest_normal;
  float largest;
  bool runs_on_gpu;
};

inline constexpr std::array kElementTypes{ElementType::kBFloat16, ElementType::kFloat16,
                                          ElementType::kFloat32};

// Every switch on the type lists all of them, so the compiler and the linter name each that lacks a new one.
HEADROOM_HOST_DEVICE constexpr ElementTraits element_traits(ElementType type) {
  switch (type) {
    case ElementType::kBFloat16:
      return {"bf16", "BF16", 2, 0x1p-7, 0x1p-126, 0x1.fep127F, true};
    case ElementType::kFloat16:
      return {"fp16", "F16", 2, 0x1p-10, 0x1p-14, 65504, true};
    case ElementType::kFloat32:
      return {"fp32", "F32", 4, 0x1p-23, 0x1p-126, 0x1.fffffep127F, false};
  }
  return {};
}

HEADROOM_HOST_DEVICE constexpr std::int64_t element_bytes(ElementType type) {
  return element_traits(type).bytes;
}
constexpr std::string_view element_name(ElementType type) { return element_traits(type).name; }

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
  switch (type) {
    case ElementType::kBFloat16:
      return from_bfloat16(static_cast<const std::uint16_t*>(data)[index]);
    case ElementType::kFloat16:
      return from_float16(static_cast<const std::uint16_t*>(data)[index]);
    case ElementType::kFloat32:
      break;
  }
  return static_cast<const float*>(data)[index];
}

inline void store_element(ElementType type, void* data, std::int64_t index, float value) {
  switch (type) {
    case ElementType::kBFloat16:
      static_cast<std::uint16_t*>(data)[index] = to_bfloat16(value);
      break;
    case ElementType::kFloat16:
      static_cast<std::uint16_t*>(data)[index] = to_float16(value);
      break;
    case ElementType::kFloat32:
      static_cast<float*>(data)[index] = value;
  }
}

inline float round_to(ElementType type, float value) {
  switch (type) {
    case ElementType::kBFloat16:
      return from_bfloat16(to_bfloat16(value));
    case ElementType::kFloat16:
      return from_float16(to_float16(value));
    case ElementType::kFloat32:
      break;
  }
  return value;
}

}  // namespace headroom
