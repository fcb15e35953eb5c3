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
  std::string factor = "auto";
  std::string refine = "auto";
  std::string accuracy = "standard";
  std::string singular = "refuse";

  /// All but the output and the storage.
  void add_to(CLI::App& command);
  /// Those that say how to refine and what to accept.
  void add_method_to(CLI::App& command);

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
