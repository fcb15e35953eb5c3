#pragma once

#include <complex>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "headroom/solve.hpp"

namespace headroom {

/// Entries in any order, counted from 0. Those that share a place add up. T is double, float, or the
/// std::complex of either.
template <class T>
struct BasicSparseMatrix {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::vector<std::int64_t> row_indices;
  std::vector<std::int64_t> column_indices;
  std::vector<T> values;

  void add(std::int64_t row, std::int64_t column, T value) {
    row_indices.push_back(row);
    column_indices.push_back(column);
    values.push_back(value);
  }
};

using SparseMatrix = BasicSparseMatrix<double>;
using AnySparseMatrix =
    std::variant<SparseMatrix, BasicSparseMatrix<float>, BasicSparseMatrix<std::complex<double>>,
                 BasicSparseMatrix<std::complex<float>>>;

/// Reads what read_any_matrix() does. A file of coordinates is never made dense.
AnySparseMatrix read_sparse_matrix(const std::filesystem::path& path);

/// How the factors are held. kAuto decides from the matrix's size and fill.
enum class Storage : std::uint8_t { kAuto, kDense, kSparse };

std::string to_string(Storage storage);
Storage parse_storage(std::string_view name);

struct SparseSolveInfo : SolveInfo {
  Storage storage = Storage::kDense;
  std::string storage_reason;     ///< Why `auto` chose it. Empty when there was no choice to make.
  std::int64_t factor_bytes = 0;  ///< Of the last sparse factors.
};

template <class T>
struct BasicSparseSolution {
  BasicMatrix<T> x;
  SparseSolveInfo info;
};

using SparseSolution = BasicSparseSolution<double>;

/// As solve() for a dense matrix, with the same acceptance rule and errors.
template <class T>
BasicSparseSolution<T> solve(const BasicSparseMatrix<T>& a, std::type_identity_t<MatrixView<const T>> b,
                             const SolveOptions& options = {}, Storage storage = Storage::kAuto);

template <class T>
LogDeterminant slogdet(const BasicSparseMatrix<T>& a, const SolveOptions& options = {},
                       Storage storage = Storage::kAuto);

namespace linear {
class AnySparseFactorization;
}

/// Factors for many solves, with their own copy of the matrix. Calls from several threads take turns.
template <class T>
class BasicSparseFactorization {
 public:
  /// As factorize().
  BasicSparseFactorization(const BasicSparseMatrix<T>& a, const SolveOptions& options, Storage storage);

  [[nodiscard]] BasicSparseSolution<T> solve(MatrixView<const T> b, const SolveCall& call = {}) const;
  SparseSolveInfo solve_into(MatrixView<const T> b, MatrixView<T> x, const SolveCall& call = {}) const;

  [[nodiscard]] LogDeterminant slogdet(const SolveCall& call = {}) const;

  /// Replaces the factors by those of another matrix of the same order. Its ordering is reused unless it has
  /// entries in new places. After an error the old factors remain. No other call may run meanwhile.
  void refactorize(const BasicSparseMatrix<T>& a, const Progress& progress = {});

  /// What happened while factoring.
  [[nodiscard]] const SparseSolveInfo& info() const;

 private:
  std::shared_ptr<const linear::AnySparseFactorization> factors_;
};

using SparseFactorization = BasicSparseFactorization<double>;

/// Throws SingularError for a singular matrix.
template <class T>
BasicSparseFactorization<T> factorize(const BasicSparseMatrix<T>& a, const SolveOptions& options = {},
                                      Storage storage = Storage::kAuto) {
  return {a, options, storage};
}

}  // namespace headroom
