#include "io/matrix/stored_matrix.hpp"

#include <optional>

#include "io/matrix/matrix_entries.hpp"
#include "io/matrix/matrix_file.hpp"

namespace headroom {
namespace {

using Complex = std::complex<double>;

class SparseSink final : public io::EntrySink {
 public:
  void start(std::int64_t rows, std::int64_t columns, bool complex) override {
    if (complex) {
      complex_ = {.rows = rows, .columns = columns};
    } else {
      real_ = {.rows = rows, .columns = columns};
    }
  }

  void add(std::int64_t row, std::int64_t column, Complex value) override {
    complex_.rows > 0 ? complex_.add(row, column, value) : real_.add(row, column, value.real());
  }

  /// Nothing if the file was dense.
  std::optional<AnySparseMatrix> take() && {
    if (complex_.rows > 0) return std::move(complex_);
    if (real_.rows > 0) return std::move(real_);
    return std::nullopt;
  }

 private:
  SparseMatrix real_;
  BasicSparseMatrix<Complex> complex_;
};

template <class T>
AnySparseMatrix without_zeros(const BasicMatrix<T>& dense) {
  BasicSparseMatrix<T> sparse{.rows = dense.rows(), .columns = dense.columns()};
  for (std::int64_t j = 0; j < dense.columns(); ++j) {
    for (std::int64_t i = 0; i < dense.rows(); ++i) {
      if (dense(i, j) != T{}) sparse.add(i, j, dense(i, j));
    }
  }
  return sparse;
}

}  // namespace

io::StoredMatrix io::read_stored_matrix(const std::filesystem::path& path, Storage storage) {
  SparseSink sink;
  AnyMatrix dense = read_matrix_file(path, storage == Storage::kDense ? nullptr : &sink);
  if (auto sparse = std::move(sink).take()) return std::move(*sparse);
  if (storage != Storage::kSparse) return dense;
  return std::visit([](const auto& typed) { return without_zeros(typed); }, dense);
}

AnySparseMatrix read_sparse_matrix(const std::filesystem::path& path) {
  return std::get<AnySparseMatrix>(io::read_stored_matrix(path, Storage::kSparse));
}

}  // namespace headroom
