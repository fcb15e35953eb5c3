// The system that `headroom solve` and `headroom payoff solve` are given.
#pragma once

#include <string>

#include "base/any_view.hpp"
#include "common/command.hpp"
#include "headroom/io.hpp"
#include "headroom/solve.hpp"

namespace headroom::linear {
struct Compressed;
}

namespace headroom::cli {

struct SolveFlags {
  CommonFlags common;
  std::string matrix;
  std::string right_hand_sides;
  std::string output;
  std::string storage = "auto";
  SolveOptions method;  ///< The factor, the refinement, the accuracy and the choice for a singular matrix.

  /// All but the output and the storage.
  void add_to(CLI::App& command);
  /// The flags that fill in `method`. `factors` is the help of --factor.
  void add_method_to(CLI::App& command, const std::string& factors);

  [[nodiscard]] SolveOptions options() const;
};

void require_square(const std::string& path, std::int64_t rows, std::int64_t columns);
AnyMatrix read_square(const std::string& path);

/// In the type of the answer, which as in NumPy is complex if either matrix is, and FP32 if both are.
AnyMatrix read_right_hand_sides(const std::string& path, const AnyView& a);
AnyMatrix read_right_hand_sides(const std::string& path, const linear::Compressed& a);

AnyMatrix zeros(EntryType type, std::int64_t rows, std::int64_t columns);
AnyOutput output_to(AnyMatrix& matrix);

}  // namespace headroom::cli
