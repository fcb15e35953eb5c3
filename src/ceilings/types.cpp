#include "ceilings/types.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "headroom/error.hpp"

namespace headroom {
namespace ceilings {
namespace {

// Each tolerance is a few roundings of the least exact part: the answer, TF32's operands or FP8's sums.
constexpr std::array<ProductTraits, kProductTypes.size()> kTraits{{
    {"fp64", Format::kFp64, Format::kFp64, 1e-12},
    {"fp32", Format::kFp32, Format::kFp32, 1e-4},
    {"tf32", Format::kFp32, Format::kFp32, 5e-3},
    {"fp16", Format::kFp16, Format::kFp16, 2e-3},
    {"bf16", Format::kBf16, Format::kBf16, 1.6e-2},
    {"fp8", Format::kE4m3, Format::kBf16, 3e-2},
    {"int8", Format::kInt8, Format::kInt32, 0},
}};

template <class T>
T element(std::span<const std::byte> elements, std::size_t index) {
  T value{};
  std::memcpy(&value, elements.data() + index * sizeof(T), sizeof(T));
  return value;
}

// The largest exponent is read as any other, so an infinity or NaN becomes a large number and fails a check.
double from_short_float(unsigned bits, unsigned exponent_bits, unsigned fraction_bits) {
  const unsigned fraction = bits & ((1U << fraction_bits) - 1);
  const unsigned exponent = (bits >> fraction_bits) & ((1U << exponent_bits) - 1);
  const unsigned bias = (1U << (exponent_bits - 1)) - 1;
  const double size =
      std::ldexp(exponent == 0 ? fraction : fraction + (1U << fraction_bits),
                 static_cast<int>(std::max(exponent, 1U)) - static_cast<int>(bias + fraction_bits));
  return bits >> (exponent_bits + fraction_bits) == 0 ? size : -size;
}

}  // namespace

const ProductTraits& traits_of(ProductType type) { return kTraits.at(static_cast<std::size_t>(type)); }

ProductType parse_product_type(std::string_view name) {
  for (const ProductType type : kProductTypes) {
    if (to_string(type) == name) return type;
  }
  throw InputError(fmt::format("unknown type '{}': use fp64, fp32, tf32, fp16, bf16, fp8 or int8", name));
}

std::size_t bytes_of(Format format) {
  constexpr std::array<std::size_t, 7> kBytes{8, 4, 2, 2, 1, 1, 4};
  return kBytes.at(static_cast<std::size_t>(format));
}

double load(Format format, std::span<const std::byte> elements, std::size_t index) {
  switch (format) {
    case Format::kFp64:
      return element<double>(elements, index);
    case Format::kFp32:
      return element<float>(elements, index);
    case Format::kFp16:
      return from_short_float(element<std::uint16_t>(elements, index), 5, 10);
    case Format::kBf16:
      return from_short_float(element<std::uint16_t>(elements, index), 8, 7);
    case Format::kE4m3:
      return from_short_float(element<std::uint8_t>(elements, index), 4, 3);
    case Format::kInt8:
      return element<std::int8_t>(elements, index);
    case Format::kInt32:
      return element<std::int32_t>(elements, index);
  }
  return std::numeric_limits<double>::quiet_NaN();
}

const ProbeProduct* find_product(std::span<const ProbeProduct> products, ProductType type) {
  const auto found = std::ranges::find(products, type, &ProbeProduct::type);
  return found != products.end() && found->flops > 0 ? &*found : nullptr;
}

}  // namespace ceilings

std::string_view to_string(ProductType type) { return ceilings::traits_of(type).name; }

}  // namespace headroom
