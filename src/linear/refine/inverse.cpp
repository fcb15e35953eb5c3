#include "linear/refine/inverse.hpp"

#include <cfloat>

#include "linear/check/acceptance.hpp"

namespace headroom::linear {

bool invert(Kernels& kernels, System& system, Factors& factors, Index width, const AnyOutput& x,
            const std::function<void(double)>& progress) {
  // The columns' residuals add up in a combination, though their largest entries need not.
  constexpr double kSlack = 8;
  const Index n = system.order();
  const Index parts = x.type.parts();
  Array constants(kernels);
  Array blocks(kernels);
  Array vectors(kernels);
  Array per_column(kernels);
  const double* zero = constants.assign(std::vector{0.0, 1.0});
  const Block combined = vectors.blocks(n, 1, 3);
  const Block wanted = later_block(combined, 1);
  const Block residual = later_block(combined, 2);
  for (Index first = 0; first < x.columns; first += width) {
    progress(static_cast<double>(first) / static_cast<double>(x.columns));
    const Index count = std::min(width, x.columns - first);
    const Block identity = blocks.blocks(n, count, 2);
    const Block solved = later_block(identity, 1);
    kernels.convert(View{zero, n, count, 0, 0, identity.device}, identity, 1);
    kernels.convert(View{zero + 1, count, 1, 0, 0, identity.device},
                    Block{&identity(first * parts, 0), count, 1, n + parts, 0, identity.device}, 1);
    factors.solve(Side::kPlain, identity, solved);

    const View weights = column_major(per_column.assign(probe(count)), count, 1, identity.device);
    kernels.multiply(solved, weights, combined);
    kernels.multiply(identity, weights, wanted);
    system.multiply(Side::kPlain, combined, residual);
    kernels.subtract_from(wanted, residual);
    std::vector<double> scales;
    for (Index k = first; k < first + count; ++k)
      scales.push_back(system.equation_scales(Side::kPlain).on_host()[k * parts]);
    kernels.scale({solved, system.unknown_scales(Side::kPlain).data(), per_column.assign(scales)}, solved);
    double* results = per_column.reserve(count + 3);
    kernels.max_norms({combined.data, n, 3, 1, n}, false, nullptr, results);
    kernels.max_norms(solved, false, nullptr, results + 3);
    const std::vector<double> norms = download(kernels, results, count + 3);
    const auto fits = [&](double norm) { return norm <= (x.type.is_single ? FLT_MAX : DBL_MAX); };
    if (!(norms[2] <= kSlack * tolerance(n) * system.norm(Side::kPlain) * norms[0]) ||
        !std::ranges::all_of(std::span(norms).subspan(3), fits)) {
      return false;
    }
    store(kernels, solved, x.columns_from(first, count));
  }
  return true;
}

}  // namespace headroom::linear
