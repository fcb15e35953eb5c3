#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "headroom/error.hpp"
#include "headroom/sparse.hpp"

namespace headroom {
namespace {

// In the order of the enumerators.
constexpr std::array kFactorNames{"auto", "fp8", "fp16", "bf16", "tf32", "fp16x3", "fp32", "fp64"};
constexpr std::array kRefineNames{"auto", "ir", "gmres"};

constexpr std::array kAccuracyNames{"standard", "full", "backward"};
constexpr std::array kSingularNames{"refuse", "allow"};
constexpr std::array kStorageNames{"auto", "dense", "sparse"};
constexpr std::array kDecompositionNames{"lu", "cholesky", "unpivoted-lu", "banded-lu"};

template <class Choice>
Choice parse_choice(const auto& names, std::string_view what, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    throw InputError(fmt::format("unknown {} '{}': use one of {}", what, name, fmt::join(names, ", ")));
  }
  return static_cast<Choice>(found - names.begin());
}

}  // namespace

std::string to_string(Factor factor) { return kFactorNames.at(static_cast<std::size_t>(factor)); }
std::string to_string(Refine refine) { return kRefineNames.at(static_cast<std::size_t>(refine)); }
std::string to_string(Decomposition decomposition) {
  return kDecompositionNames.at(static_cast<std::size_t>(decomposition));
}
std::string to_string(Storage storage) { return kStorageNames.at(static_cast<std::size_t>(storage)); }
Storage parse_storage(std::string_view name) { return parse_choice<Storage>(kStorageNames, "storage", name); }
Accuracy parse_accuracy(std::string_view name) {
  return parse_choice<Accuracy>(kAccuracyNames, "accuracy", name);
}
Singular parse_singular(std::string_view name) {
  return parse_choice<Singular>(kSingularNames, "choice for a singular matrix", name);
}
Factor parse_factor(std::string_view name) { return parse_choice<Factor>(kFactorNames, "factor", name); }
Refine parse_refine(std::string_view name) { return parse_choice<Refine>(kRefineNames, "refine", name); }

}  // namespace headroom
