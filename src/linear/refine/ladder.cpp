#include "linear/refine/ladder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace headroom::linear {
namespace {

// For a precision that was asked for, and for FP64, after which nothing follows.
constexpr Patience kFullPatience{.most_steps = 200, .trusts_forecast = false};

// A step costs n^2 and FP64 factors n^3, so a larger matrix is worth more steps.
Patience worthwhile_steps(const Evidence& evidence) {
  return {.most_steps = static_cast<int>(std::clamp<Index>(evidence.order / 128, 20, 80)),
          .trusts_forecast = true};
}

// The steps on this many columns cost what the lower precision saves.
bool refining_costs_more_than_it_saves(const Evidence& evidence) {
  return evidence.right_hand_sides >
         std::max<Index>(8, evidence.order / (evidence.offers.fast_gpu_fp64 ? 96 : 24));
}

// With a unit diagonal, a row's off-diagonal sum over sqrt(n) estimates the standard deviation of a dense
// matrix's eigenvalues. Where that is below their mean, few are small enough to trouble FP16. The estimate is
// too low for a sparse matrix, and a small matrix spends too little time in GEMM to gain.
bool has_narrow_spectrum(const Evidence& evidence) {
  const double spread = evidence.off_diagonal_ratio / std::sqrt(static_cast<double>(evidence.order));
  return evidence.looks_positive_definite && evidence.order >= 16384 && spread > 0.1 && spread < 0.6;
}

Rung first_precision(Factor asked, const Evidence& evidence) {
  if (asked != Factor::kAuto) return {asked, "asked for", kFullPatience};
  if (evidence.offers.banded_lu) return {Factor::kFp64, "its entries lie in a narrow band", kFullPatience};
  if (evidence.offers.is_cheap)
    return {Factor::kFp64, "a system this small gains nothing from a lower precision", kFullPatience};
  if (refining_costs_more_than_it_saves(evidence)) {
    return {Factor::kFp64, "refining so many right-hand sides would cost more than it saves", kFullPatience};
  }
  if (!evidence.tensor_cores)
    return {Factor::kFp32, "the CPU's fastest precision", worthwhile_steps(evidence)};
  if (evidence.off_diagonal_ratio < 1) {
    return {Factor::kFp16, "the matrix is diagonally dominant", worthwhile_steps(evidence)};
  }
  if (has_narrow_spectrum(evidence)) {
    return {Factor::kFp16, "its eigenvalues seem to lie close together", worthwhile_steps(evidence)};
  }
  return {Factor::kFp16x3, "a general matrix needs FP32's accuracy", worthwhile_steps(evidence)};
}

Rung fp64_rung(std::string reason, bool by_cholesky, const Evidence& evidence) {
  Rung rung{Factor::kFp64, std::move(reason), kFullPatience};
  if (evidence.offers.banded_lu) {
    rung.decomposition = Decomposition::kBandedLu;
  } else if (by_cholesky && evidence.offers.fp64_cholesky && !evidence.offers.is_cheap) {
    // A cheap system keeps LU, which has no square roots to spoil an answer that could be exact.
    rung.decomposition = Decomposition::kCholesky;
    rung.reason += "; it looks positive definite";
  }
  return rung;
}

}  // namespace

double roundoff(Factor factor) {
  constexpr std::array kByFactor{0.0, 0x1p-4, 0x1p-11, 0x1p-8, 0x1p-11, 0x1p-22, 0x1p-24, 0x1p-53};
  return kByFactor.at(static_cast<std::size_t>(factor));
}

Rung first_rung(Factor asked, const Evidence& evidence) {
  Rung rung = first_precision(asked, evidence);
  if (rung.factor == Factor::kFp64) return fp64_rung(rung.reason, evidence.looks_positive_definite, evidence);
  if (evidence.looks_positive_definite) {
    rung.decomposition = Decomposition::kCholesky;
    rung.reason += "; it looks positive definite";
  } else if (evidence.tensor_cores && evidence.off_diagonal_ratio < 1) {
    rung.decomposition = Decomposition::kUnpivotedLu;
  }
  return rung;
}

Rung after_bad_pivot(Factor asked, const Rung& cholesky, const Evidence& evidence) {
  if (asked == Factor::kAuto && cholesky.factor < Factor::kFp16x3)
    return next_rung(asked, cholesky, evidence);
  return {cholesky.factor, "Cholesky failed", cholesky.patience};
}

Rung next_rung(Factor asked, const Rung& failed, const Evidence& evidence) {
  if (failed.factor == Factor::kFp64) return fp64_rung("Cholesky was not enough", false, evidence);
  auto reason = fmt::format("{} was not enough", to_string(failed.factor));
  if (asked == Factor::kAuto && failed.factor < Factor::kFp16x3) {
    return {Factor::kFp16x3, std::move(reason), worthwhile_steps(evidence),
            evidence.looks_positive_definite ? Decomposition::kCholesky : Decomposition::kLu};
  }
  return fp64_rung(std::move(reason), failed.decomposition == Decomposition::kCholesky, evidence);
}

Rung lasting_rung(const Rung& low, const Evidence& evidence) {
  return fp64_rung("refinement has cost as much as FP64 factors",
                   low.decomposition == Decomposition::kCholesky, evidence);
}

double steps_worth_fp64_factors(const Evidence& evidence) {
  const double rows_a_step = !evidence.tensor_cores ? 64 : evidence.offers.fast_gpu_fp64 ? 160 : 16;
  return std::max(16.0, static_cast<double>(evidence.order) / rows_a_step);
}

}  // namespace headroom::linear
