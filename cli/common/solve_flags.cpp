#include "common/solve_flags.hpp"

#include <fmt/format.h>

#include "common/same_file.hpp"
#include "headroom/error.hpp"
#include "io/matrix/matrix_file.hpp"
#include "linear/check/reference.hpp"
#include "linear/sparse/compressed.hpp"

namespace headroom::cli {
namespace {

AnyMatrix sides_for(const std::string& path, const auto& a) {
  if (path.empty()) {
    AnyMatrix sums = zeros(a.type, a.rows, 1);
    linear::store_row_sums(a, output_to(sums));
    return sums;
  }
  AnyMatrix matrix = read_any_matrix(path);
  const AnyView b = view_of(matrix);
  if (b.rows != a.rows || b.columns == 0) {
    throw InputError(fmt::format(
        "{}: the right-hand side is {} x {}, but it needs the matrix's {} rows and at least one column", path,
        b.rows, b.columns, a.rows));
  }
  const EntryType type{.is_complex = a.type.is_complex || b.type.is_complex,
                       .is_single = a.type.is_single && b.type.is_single};
  if (type == b.type) return matrix;
  return type.visit([&]<class T>(T) { return AnyMatrix(converted<T>(b)); });
}

}  // namespace

void SolveFlags::add_to(CLI::App& command) {
  command.add_option("A", matrix, "The matrix: .mtx, .rb, .npy, .csv, or an archive of one");
  command.add_option("B", right_hand_sides, "The right-hand sides, one a column (default: b = A*1)");
  add_method_to(command, "auto, fp32 or fp64; on a GPU also fp8, fp16, bf16, tf32 or fp16x3");
  common.add_to(command);
}

void SolveFlags::add_method_to(CLI::App& command, const std::string& factors) {
  const auto add = [&](const char* flag, auto& choice, auto* parse, const std::string& help) {
    command.add_option_function<std::string>(
        flag, [&choice, parse](const std::string& name) { choice = parse(name); }, help);
  };
  add("--factor", method.factor, parse_factor, factors);
  add("--refine", method.refine, parse_refine, "auto, ir or gmres");
  add("--accuracy", method.accuracy, parse_accuracy,
      "standard; full: x right to its last digits; backward: fewer steps on FP32 data");
  add("--singular", method.singular, parse_singular,
      "refuse, or allow: answer for a matrix that is singular to FP64 precision");
}

SolveOptions SolveFlags::options() const {
  require_spared(matrix, "the matrix", output);
  require_spared(right_hand_sides, "the right-hand sides", output);
  SolveOptions options = method;
  common.apply_to(options, "solving");
  return options;
}

void require_square(const std::string& path, std::int64_t rows, std::int64_t columns) {
  if (rows == columns && rows > 0) return;
  throw InputError(fmt::format("{}: the matrix must be square and not empty, but it is {} x {}{}", path, rows,
                               columns, rows > 0 && columns > 0 ? ": lstsq takes any shape" : ""));
}

AnyMatrix read_square(const std::string& path) {
  AnyMatrix matrix = read_any_matrix(path);
  require_square(path, view_of(matrix).rows, view_of(matrix).columns);
  return matrix;
}

AnyMatrix read_right_hand_sides(const std::string& path, const AnyView& a) { return sides_for(path, a); }

AnyMatrix read_right_hand_sides(const std::string& path, const linear::Compressed& a) {
  return sides_for(path, a);
}

AnyMatrix zeros(EntryType type, std::int64_t rows, std::int64_t columns) {
  return type.visit([&]<class T>(T) { return AnyMatrix(BasicMatrix<T>(rows, columns)); });
}

AnyOutput output_to(AnyMatrix& matrix) {
  return std::visit([](auto& typed) { return AnyOutput(typed.view()); }, matrix);
}

}  // namespace headroom::cli
