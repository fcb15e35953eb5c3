#include "ceilings/check.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "ceilings/seeded.hpp"
#include "ceilings/types.hpp"

namespace headroom::ceilings {
namespace {

constexpr std::size_t kSampledRows = 16;

using Row = std::vector<double>;

bool agrees(double entry, const Row& a, const Row& b, double tolerance) {
  double sum = 0;
  double squares = 0;
  for (std::size_t k = 0; k < a.size(); ++k) {
    const double term = a[k] * b[k];
    sum += term;
    squares += term * term;
  }
  return std::abs(entry - sum) <= tolerance * (std::abs(sum) + std::sqrt(squares));
}

}  // namespace

bool check_product(const Matrices& matrices, const Fetch& fetch) {
  const ProductTraits& traits = traits_of(matrices.type);
  const std::size_t order = matrices.order;
  const auto sampled = [&](std::size_t i) { return i * (order - 1) / (kSampledRows - 1); };
  const auto rows_of = [&](const void* matrix, Format format) {
    std::vector<std::byte> bytes(order * bytes_of(format));
    std::vector<Row> rows(kSampledRows, Row(order));
    for (std::size_t i = 0; i < kSampledRows; ++i) {
      fetch(bytes.data(), static_cast<const std::byte*>(matrix) + sampled(i) * bytes.size(), bytes.size());
      for (std::size_t k = 0; k < order; ++k) rows[i][k] = load(format, bytes, k);
    }
    return rows;
  };
  const std::vector<Row> a = rows_of(matrices.a, traits.operands);
  const std::vector<Row> b = rows_of(matrices.b, traits.operands);
  const std::vector<Row> c = rows_of(matrices.c, traits.answer);
  for (std::size_t i = 0; i < kSampledRows; ++i) {
    for (std::size_t j = 0; j < kSampledRows; ++j) {
      if (!agrees(c[i][sampled(j)], a[i], b[j], traits.tolerance)) return false;
    }
  }
  return true;
}

std::uint64_t digest_of(std::span<const std::byte> bytes) {
  std::uint64_t digest = 0;
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(digest)) {
    std::uint64_t word = 0;
    std::memcpy(&word, &bytes[at], std::min(sizeof(word), bytes.size() - at));
    digest += digest_term(word, at / sizeof(word));
  }
  return digest;
}

std::string format_digest(std::uint64_t digest) { return fmt::format("{:016x}", digest); }

}  // namespace headroom::ceilings
