#include <algorithm>
#include <utility>

#include "linear/dense/cuda/factor/elimination.hpp"
#include "linear/dense/cuda/factor/factors.hpp"
#include "linear/dense/cuda/factor/look_ahead.hpp"
#include "linear/dense/cuda/factor/swaps.hpp"
#include "linear/dense/cuda/factor/triangle.hpp"
#include "linear/dense/cuda/factor/unpivoted.hpp"
#include "linear/dense/cuda/row_order.hpp"
#include "linear/dense/cuda/substitution.hpp"
#include "linear/dense/cuda/vectors.hpp"

namespace headroom::linear::gpu {
namespace {

// Beyond this many columns, cuBLAS's blocked solve beats repeated passes over the factors.
constexpr Index kMostStreamedColumns = 8;

Products::Room operand_room(Index order) {
  const Index entries = order * std::min(order, panel_width(order));
  return {.l = entries, .u = entries};
}

class LowFactors final : public Factors {
 public:
  LowFactors(const Gpu& gpu, const ScaledView& a)
      : gpu_(gpu),
        n_(padded_order(real_rows(a.matrix))),
        memory_(gpu.queue(), n_ * n_),
        lu_(row_major(memory_.data(), n_, n_)),
        order_(gpu.queue(), n_),
        inverses_(gpu.queue(), 2 * n_ * kTile),
        scratch_(gpu.queue(), substitution_scratch_size(n_)) {
    scale(gpu.stream(), a, lu_);
    reset_origins(gpu.stream(), order_.data(), n_);
  }

  bool factor(Decomposition decomposition, Factor precision, const Report& report) {
    const Products products(gpu_, precision, operand_room(n_));
    if (decomposition == Decomposition::kLu) {
      eliminate(products, precision, report);
    } else if (!eliminate_unpivoted(gpu_, products, lu_, decomposition, report)) {
      return false;
    }
    invert_diagonal_tiles(gpu_.stream(), lu_, inverses_.data());
    return true;
  }

  void solve(Side side, View b, Block x) override {
    const cuda::DeviceScope scope(gpu_.queue().device);
    if (side == Side::kTransposed || b.columns > kMostStreamedColumns) return solve_with_cublas(side, b, x);
    const auto work = work_space(kSubstitutionWidth);
    for (Index first = 0; first < b.columns; first += kSubstitutionWidth) {
      const Index count = std::min<Index>(kSubstitutionWidth, b.columns - first);
      gather_rows(gpu_.stream(), columns_of(b, first, count), order_.data(), work);
      const float* solved = substitute(gpu_.stream(), lu_, inverses_.data(), work.data, scratch_.data());
      scatter_rows(gpu_.stream(), column_major(solved, n_, count), nullptr, columns_of(x, first, count));
    }
  }

 private:
  void eliminate(const Products& products, Factor precision, const Report& report) {
    Elimination elimination(gpu_, products);
    const DeviceBuffer<int> origins(gpu_.queue(), n_);
    const auto look_ahead = LookAhead::open(gpu_, precision, n_);
    const auto width_at = [&](Index first) { return std::min(panel_width(n_), n_ - first); };
    elimination.factor_panel(columns_of(lu_, 0, width_at(0)), origins.data());
    for (Index first = 0, end = 0;; first = end) {
      end = first + width_at(first);
      const Rows rows = part(lu_, first, 0, n_ - first, n_);
      const Rows panel = columns_of(rows, first, end - first);
      elimination.apply_swaps(panel, origins.data(), columns_of(rows, 0, first), order_.data() + first);
      report(static_cast<double>(end) / static_cast<double>(n_));
      if (end == n_) return;
      const Update update = elimination.apply_panel(panel, origins.data(), columns_of(rows, end, n_ - end));
      if (look_ahead) {
        look_ahead->update_and_factor(products, update, width_at(end), origins.data());
      } else {
        products.subtract(update);
        elimination.factor_panel(columns_of(update.c, 0, width_at(end)), origins.data());
      }
    }
  }

  MatrixView<float> work_space(Index columns) {
    if (std::cmp_less(work_.size(), n_ * columns)) work_ = DeviceBuffer<float>(gpu_.queue(), n_ * columns);
    return column_major(work_.data(), n_, columns);
  }

  // cuBLAS sees the transposed factors: L' in the upper triangle and U' in the lower.
  void solve_with_cublas(Side side, View b, Block x) {
    const bool plain = side == Side::kPlain;
    const auto work = work_space(b.columns);
    gather_rows(gpu_.stream(), b, plain ? order_.data() : nullptr, work);
    solve_triangle(plain ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER, side, work);
    solve_triangle(plain ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER, side, work);
    scatter_rows(gpu_.stream(), work, plain ? nullptr : order_.data(), x);
  }

  void solve_triangle(cublasFillMode_t triangle, Side side, MatrixView<float> x) const {
    const auto operation = side == Side::kPlain ? CUBLAS_OP_T : CUBLAS_OP_N;
    const auto diagonal = triangle == CUBLAS_FILL_MODE_UPPER ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
    const float one = 1;
    check(x.columns == 1 ? cublasStrsv_64(gpu_.blas(), triangle, operation, diagonal, n_, lu_.data,
                                          lu_.row_stride, x.data, 1)
                         : cublasStrsm_64(gpu_.blas(), CUBLAS_SIDE_LEFT, triangle, operation, diagonal, n_,
                                          x.columns, &one, lu_.data, lu_.row_stride, x.data, n_),
          "a triangular solve");
  }

  const Gpu& gpu_;
  Index n_;
  DeviceBuffer<float> memory_;
  Rows lu_;
  DeviceBuffer<int> order_;  ///< Row i of the factors is row order_[i] of the matrix.
  DeviceBuffer<float> inverses_;
  DeviceBuffer<float> scratch_;
  DeviceBuffer<float> work_;
};

}  // namespace

std::unique_ptr<Factors> factor_low(const Gpu& gpu, const ScaledView& a, Decomposition decomposition,
                                    Factor factor, const Report& report) {
  auto factors = std::make_unique<LowFactors>(gpu, a);
  return factors->factor(decomposition, factor, report) ? std::move(factors) : nullptr;
}

double low_factor_bytes(Index n, Factor factor) {
  const Index order = padded_order(n);
  return sizeof(float) * static_cast<double>(order) * static_cast<double>(order + Index{2} * kTile) +
         static_cast<double>(Products::bytes(factor, operand_room(order)) + LookAhead::bytes(factor, order));
}

}  // namespace headroom::linear::gpu
