#include "backtest/reference/windows.hpp"

namespace headroom::backtest {

double summed_afresh(Window window, const double* x, int n) {
  double sum = 0;
  if (window == Window::kWeightedMean) {
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < n; ++i) sum += (i + 1) * (x[i] - x[n - 1]);
    return x[n - 1] + sum / (n * (n + 1.0) / 2);
  }
#pragma omp simd reduction(+ : sum)
  for (int i = 0; i < n; ++i) sum += x[i] - x[n - 1];
  const double mean = x[n - 1] + sum / n;
  if (window == Window::kMean || std::isnan(mean)) return mean;
  if (window == Window::kHighest) return *std::max_element(x, x + n);
  if (window == Window::kLowest) return *std::min_element(x, x + n);
  double squares = 0;
  for (int i = 0; i < n; ++i) squares += (x[i] - mean) * (x[i] - mean);
  return squares / n;
}

}  // namespace headroom::backtest
