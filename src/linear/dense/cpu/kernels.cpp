#include "linear/dense/cpu/kernels.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "linear/dense/cpu/factors.hpp"
#include "linear/dense/cpu/passes.hpp"
#include "linear/double_double.hpp"
#include "linear/scaling.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom::linear {
namespace {

double dot(const double* left, const double* right, Index n) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (Index i = 0; i < n; ++i) sum += left[i] * right[i];
  return sum;
}

void add_multiple(double factor, const double* from, double* to, Index n) {
  for (Index i = 0; i < n; ++i) to[i] += factor * from[i];
}

template <class T>
void magnitudes_by_columns(MatrixView<const T> a, const double* weights, double* maxima, double* sums) {
  std::fill_n(maxima, a.rows, 0);
  std::fill_n(sums, a.rows, 0);
  for (Index j = 0; j < a.columns; ++j) {
    const double weight = weights == nullptr ? 1 : weights[j];
    const T* column = &a(0, j);
#pragma omp simd
    for (Index i = 0; i < a.rows; ++i) {
      const double magnitude = std::abs(column[i]) * weight;
      maxima[i] = maxima[i] > magnitude ? maxima[i] : magnitude;
      sums[i] += magnitude;
    }
  }
}

template <class T>
void magnitudes_by_rows(MatrixView<const T> a, const double* weights, double* maxima, double* sums) {
  for (Index i = 0; i < a.rows; ++i) {
    const T* row = &a(i, 0);
    double largest = 0;
    double sum = 0;
#pragma omp simd reduction(max : largest) reduction(+ : sum) simdlen(8)
    for (Index j = 0; j < a.columns; ++j) {
      const double magnitude = std::abs(row[j]) * (weights == nullptr ? 1 : weights[j]);
      largest = largest > magnitude ? largest : magnitude;
      sum += magnitude;
    }
    maxima[i] = largest;
    sums[i] = sum;
  }
}

template <class T>
void magnitudes(MatrixView<const T> a, const double* weights, double* maxima, double* sums) {
  const auto pass = is_column_major(a) ? magnitudes_by_columns<T> : magnitudes_by_rows<T>;
  cpu::for_row_bands(a, [&](Index first, Index end) {
    pass(part(a, first, 0, end - first, a.columns), weights, maxima + first, sums + first);
  });
}

template <class Part>
void magnitudes(MatrixView<const std::complex<Part>> a, const double* weights, double* maxima, double* sums) {
  cpu::for_strips(a, [&](Index i, Index left, Index right) {
    double largest = left == 0 ? 0 : maxima[2 * i];
    double sum = left == 0 ? 0 : sums[2 * i];
    for (Index j = left; j < right; ++j) {
      const double magnitude =
          modulus(a(i, j).real(), a(i, j).imag()) * (weights == nullptr ? 1 : weights[2 * j]);
      largest = std::max(largest, magnitude);
      sum += magnitude;
    }
    maxima[2 * i] = maxima[2 * i + 1] = largest;
    sums[2 * i] = sums[2 * i + 1] = sum;
  });
}

template <class Part>
void add_complex_product(const AnyView& matrix, View x, Block y) {
  const auto a = matrix.as<std::complex<Part>>();
  const double sign = matrix.conjugated ? -1 : 1;
  cpu::for_strips(a, [&](Index i, Index left, Index right) {
    // Gathered first: GCC 12 vectorizes strided FP32 pairs in the sums below with a load past the matrix's
    // end.
    std::array<std::complex<Part>, cpu::kStripWidth> strip;
    for (Index j = left; j < right; ++j) strip[j - left] = a(i, j);
    for (Index k = 0; k < x.columns; ++k) {
      const double* parts = &x(0, k);
      std::complex<double> by_real;
      std::complex<double> by_imaginary;
      for (Index j = left; j < right; ++j) {
        const std::complex<double> entry = strip[j - left];
        by_real += entry * parts[2 * j];
        by_imaginary += entry * parts[2 * j + 1];
      }
      y(2 * i, k) += by_real.real() - sign * by_imaginary.imag();
      y(2 * i + 1, k) += sign * by_real.imag() + by_imaginary.real();
    }
  });
}

template <class Part>
void add_complex_sizes(const AnyView& matrix, View x, Block sizes) {
  const auto a = real_form<Part>(matrix);
  cpu::for_strips(matrix, [&](Index i, Index left, Index right) {
    for (Index k = 0; k < x.columns; ++k) {
      double of_real = 0;
      double of_imaginary = 0;
      for (Index j = 2 * left; j < 2 * right; j += 2) {
        const Part* entry = a.parts_at(2 * i, j);
        of_real += std::abs(entry[0] * x(j, k)) + std::abs(entry[1] * x(j + 1, k));
        of_imaginary += std::abs(entry[1] * x(j, k)) + std::abs(entry[0] * x(j + 1, k));
      }
      sizes(2 * i, k) += of_real;
      sizes(2 * i + 1, k) += of_imaginary;
    }
  });
}

void doubled_product(const auto& a, const double* x, Block y) {
  cpu::for_strips(a, [&](Index i, Index left, Index right) {
    DoubleDouble sum = left == 0 ? DoubleDouble{} : DoubleDouble{y(i, 0), y(i, 1)};
    for (Index j = left; j < right; ++j) sum = sum + exact_product(a(i, j), x[j]);
    y(i, 0) = sum.high;
    y(i, 1) = sum.low;
  });
}

class CpuKernels final : public Kernels {
 public:
  explicit CpuKernels(int threads) : threads_(threads > 0 ? threads : omp_get_max_threads()) {}

  [[nodiscard]] Device device() const override { return Device::cpu(); }
  void use_stream(Stream /*stream*/) override {}
  void finish() override {}

  void require_memory(const AnyView& a, Factor factor, double other_bytes) override {
    const double entries = static_cast<double>(real_rows(a)) * static_cast<double>(a.rows);
    require_host_memory(entries * (factor == Factor::kFp64 ? 8 : 4) + other_bytes,
                        fmt::format("a solve with {} factors of order {}", to_string(factor), a.rows));
  }

  std::shared_ptr<double> allocate(Index count) override {
    return std::static_pointer_cast<double>(
        allocate_on_host(count * sizeof(double), "the solver's work space"));
  }

  void copy_bytes(const void* from, void* to, Index bytes) override { std::memmove(to, from, bytes); }

  void convert(const AnyView& from, const AnyOutput& to, double sign) override {
    const blas::ThreadScope scope(threads_, std::max(from.rows, from.columns));
    from.visit_real([&](auto source) {
      to.visit_real([&](auto target) {
        cpu::scale(source, nullptr, nullptr, target,
                   [sign](double entry, double, double) { return sign * entry; });
      });
    });
  }

  void scale(const ScaledView& from, MatrixView<double> to) override {
    const blas::ThreadScope scope(threads_, std::max(to.rows, to.columns));
    visit_real_form(from.matrix, [&](auto a) {
      cpu::scale(a, from.row_scales, from.column_scales, to,
                 [](double entry, double row, double column) { return scaled(entry, row, column); });
    });
  }

  void max_norms(View x, bool complex, const double* weights, double* norms) override {
    for_columns(x, [&](Index k) {
      double norm = 0;
      for (Index i = 0; i < x.rows && !std::isnan(norm); ++i) {
        const double size = complex ? modulus(x(i, k), x(i ^ 1, k)) : std::abs(x(i, k));
        const double magnitude = size * (weights == nullptr ? 1 : weights[i]);
        if (!(magnitude <= norm)) norm = magnitude;
      }
      norms[k] = norm;
    });
  }

  void take_magnitudes(const AnyView& from, Block to) override {
    const blas::ThreadScope scope(threads_, std::max(to.rows, to.columns));
    visit_real_form(from, [&](auto a) {
      cpu::scale(a, nullptr, nullptr, to, [](double entry, double, double) { return std::abs(entry); });
    });
  }

  void componentwise_errors(const ComponentwiseRows& rows, ComponentwiseError* errors) override {
    for_columns(rows.b, [&](Index k) {
      ComponentwiseError error;
      for (Index i = 0; i < rows.b.rows; i += rows.parts) error = merged(error, rows.measure(i, k));
      errors[k] = error;
    });
  }

  void drop_below(const double* limits, Block x) override {
    for_columns(x, [&](Index k) {
      for (Index i = 0; i < x.rows; ++i) x(i, k) = std::abs(x(i, k)) < limits[k] ? 0 : x(i, k);
    });
  }

  void pick_columns(Block whole, const double* columns, Block some, bool comes_back) override {
    for_columns(some, [&](Index k) {
      double* own = &whole(0, static_cast<Index>(columns[k]));
      comes_back ? std::copy_n(&some(0, k), some.rows, own) : std::copy_n(own, some.rows, &some(0, k));
    });
  }

  void subtract_from(View b, Block y) override {
    for_columns(y, [&](Index k) {
      for (Index i = 0; i < y.rows; ++i) y(i, k) = b(i, k) - y(i, k);
    });
  }

  void combine(Block first, int count, const double* coefficients, Block x) override {
    for_columns(x, [&](Index k) {
      for (int j = 0; j < count; ++j) {
        const double coefficient = coefficients[j + k * count];
        if (coefficient != 0) add_multiple(coefficient, &later_block(first, j)(0, k), &x(0, k), x.rows);
      }
    });
  }

  void orthonormalize(Block first, int index, double* coefficients, Index stride) override {
    const Index n = first.rows;
    for_columns(first, [&](Index k) {
      double* vector = &later_block(first, index)(0, k);
      for (int j = 0; j < index; ++j) {
        const double* earlier = &later_block(first, j)(0, k);
        const double projection = coefficients[k * stride + j] = dot(earlier, vector, n);
        add_multiple(-projection, earlier, vector, n);
      }
      const double length = coefficients[k * stride + index] = std::sqrt(dot(vector, vector, n));
      for (Index i = 0; i < n; ++i) vector[i] = length > 0 ? vector[i] / length : 0;
    });
  }

  void row_magnitudes(const AnyView& a, const double* weights, double* maxima, double* sums) override {
    const blas::ThreadScope scope(threads_, std::max(a.rows, a.columns));
    a.visit([&](auto typed) { magnitudes(typed, weights, maxima, sums); });
  }

  void multiply(const AnyView& a, View x, Block y) override {
    const blas::ThreadScope scope(threads_, std::max({a.rows, a.columns, x.columns}));
    for (Index k = 0; k < y.columns; ++k) std::fill_n(&y(0, k), y.rows, 0);
    if (a.type.is_complex)
      return (a.type.is_single ? add_complex_product<float> : add_complex_product<double>)(a, x, y);
    if (a.type.is_single) return cpu::add_streamed_product<double>(1, a.as<float>(), x, y);
    cpu::add_product<double>(1, a.as<double>(), x, y);
  }

  void multiply_with_sizes(const AnyView& a, View x, Block y, Block sizes) override {
    const blas::ThreadScope scope(threads_, std::max(a.rows, a.columns));
    std::fill_n(sizes.data, sizes.rows * sizes.columns, 0);
    if (a.type.is_complex) {
      multiply(a, x, y);
      return (a.type.is_single ? add_complex_sizes<float> : add_complex_sizes<double>)(a, x, sizes);
    }
    for (Index k = 0; k < y.columns; ++k) std::fill_n(&y(0, k), y.rows, 0);
    a.visit_real([&](auto typed) { cpu::add_streamed_product<double>(1, typed, x, y, sizes); });
  }

  void multiply_doubled(const AnyView& a, View x, Block y) override {
    const blas::ThreadScope scope(threads_, std::max(a.rows, a.columns));
    visit_real_form(a, [&](auto form) { doubled_product(form, x.data, y); });
  }

  std::unique_ptr<Factors> factor(const ScaledView& a, Decomposition decomposition, Factor precision,
                                  const Report& report) override {
    return decomposition == Decomposition::kCholesky ? cpu::factor_cholesky(a, precision, threads_, report)
                                                     : cpu::factor_lu(a, precision, threads_, report);
  }

 private:
  void for_columns(View block, const auto& work) const {
    const blas::ThreadScope scope(threads_, std::max(block.rows, block.columns));
#pragma omp parallel for if (block.rows * block.columns >= cpu::kSmallestParallelPass)
    for (Index k = 0; k < block.columns; ++k) work(k);
  }

  int threads_;
};

}  // namespace

std::unique_ptr<Kernels> open_cpu_kernels(int threads) { return std::make_unique<CpuKernels>(threads); }

std::string describe_blas() {
  // Looked up by name, since another BLAS may have been linked.
  const auto core_name = reinterpret_cast<char* (*)()>(dlsym(RTLD_DEFAULT, "openblas_get_corename"));
  return core_name == nullptr ? "the system's BLAS" : fmt::format("OpenBLAS, {} kernels", core_name());
}

}  // namespace headroom::linear
