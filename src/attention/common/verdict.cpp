#include "attention/common/verdict.hpp"

#include <algorithm>

namespace headroom::attention {
namespace {

/// The spacing of the type's numbers near `size`, at most.
double spacing(ElementType type, double size) {
  return size == 0 ? 0 : element_traits(type).epsilon * std::max(size, element_traits(type).smallest_normal);
}

}  // namespace

void RowErrors::add(double answer, double plain, double exact) {
  // Unlike std::max, this keeps a NaN.
  if (const double own = std::abs(answer - exact); std::isnan(own) || own > error) error = own;
  // An overflow in plain attention earns no allowance.
  if (std::isfinite(plain)) plain_error = std::max(plain_error, std::abs(plain - exact));
  largest = std::max(largest, std::abs(exact));
}

AttendCheck judge(ElementType type, const std::vector<RowErrors>& rows) {
  double plain_error = 0;
  double largest = 0;
  for (const RowErrors& row : rows) {
    plain_error = std::max(plain_error, row.plain_error);
    largest = std::max(largest, row.largest);
  }
  const double joint_bound = 2 * plain_error + spacing(type, largest) / 2;
  Verdict out;
  Verdict lse;
  for (const RowErrors& row : rows) {
    // Plain attention can be lucky in a single row, so there the rounding counts as a whole step.
    const double own_bound = 2 * row.plain_error + spacing(type, row.largest);
    const Verdict verdict{.error = row.error, .bound = std::min(joint_bound, own_bound) + row.noise};
    if (verdict.severity() > out.severity()) out = verdict;
    if (row.lse.severity() > lse.severity()) lse = row.lse;
  }
  return {.passed = out.passed() && lse.passed(),
          .rows = std::ssize(rows),
          .error = out.error,
          .bound = out.bound,
          .lse_error = lse.error,
          .lse_bound = lse.bound};
}

}  // namespace headroom::attention
