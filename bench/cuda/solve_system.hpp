#pragma once

#include <fmt/format.h>

#include <optional>
#include <string>

#include "benchmark.hpp"
#include "cuda/matrices.hpp"
#include "cuda/spectra.hpp"
#include "linear/check/acceptance.hpp"

namespace headroom::bench {

/// A x = b on a GPU, with a random b, and A left for the benchmark to fill.
struct GpuSystem {
  GpuSystem(std::int64_t n, Device device) : a(n, n, device), b(n, 1, device), x(n, 1, device) {
    fill_uniform(b.view(), 2);
  }

  void fill(linear::Spectrum spectrum, double condition, bool symmetric = false) {
    if (!spectra) spectra.emplace(a.rows(), a.device());
    spectra->fill(a, spectrum, condition, symmetric);
  }

  /// Checks the answer that is in x.
  [[nodiscard]] Row row(const std::string& family, const std::string& method, double seconds,
                        const std::string& detail = "") const {
    const double residual = scaled_residual(a, b, x);
    return {fmt::format("solve {} {}", family, a.rows()), method, seconds,
            residual <= linear::tolerance(a.rows()), fmt::format("residual {:.0e} {}", residual, detail)};
  }

  Matrix a;
  Matrix b;
  Matrix x;
  std::optional<Spectra> spectra;
};

}  // namespace headroom::bench
