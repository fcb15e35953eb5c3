#include "linear/sparse/mumps.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "headroom/error.hpp"
#include "linear/dense/cpu/blas.hpp"
#include "linear/scaling.hpp"
#include "linear/sparse/flush.hpp"
#include "linear/sparse/library.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom::linear {
namespace {

// The numbers of the MUMPS user's guide, less 1 where they index an array.
constexpr int kStart = -1, kEnd = -2, kAnalyse = 1, kFactor = 2, kSolve = 3;
constexpr int kPrintLevel = 3, kOrdering = 6, kScaling = 7, kPlainSide = 8, kSparePercent = 13,
              kDeterminant = 32;
constexpr int kStatus = 0, kDetail = 1, kNumbers = 8, kIndices = 9, kNegativePivots = 11, kMegabytes = 16,
              kExponent = 33;
constexpr int kMantissa = 11;
constexpr int kWholeWorld = -987654;

bool means_singular(int status) { return status == -6 || status == -10; }
bool means_out_of_memory(int status) { return status == -5 || status == -7 || status == -13; }
// Delayed pivots made more fill than the analysis foresaw.
bool means_too_little_spare(int status) {
  return status == -8 || status == -9 || status == -17 || status == -20;
}

// A negative count is in millions.
Index count_of(int reported) { return reported < 0 ? Index{-1'000'000} * reported : reported; }

template <class T>
class Mumps final : public SparseFactors {
 public:
  Mumps(const Compressed& a, const SparseJob& job)
      : threads_(job.threads), order_(job.order.begin(), job.order.end()) {
    load(a, job);
    state_.par = 1;
    state_.sym = job.positive_definite ? 1 : 0;
    state_.comm_fortran = kWholeWorld;
    run(kStart);
    std::fill_n(state_.icntl, kPrintLevel + 1, 0);
    state_.n = static_cast<int>(a.rows);
    state_.nnz = std::ssize(values_);
    state_.irn = rows_.data();
    state_.jcn = columns_.data();
    state_.a = reinterpret_cast<decltype(state_.a)>(values_.data());
    // FP64 factors decide whether a matrix is singular, so they pivot more strictly than MUMPS's 0.01.
    if (!kSingle) state_.cntl[0] = 0.1F;
    state_.icntl[kDeterminant] = kSingle ? 0 : 1;
    if (order_.empty()) return;
    state_.icntl[kOrdering] = 1;
    state_.icntl[kScaling] = 0;
    state_.perm_in = order_.data();
  }
  Mumps(const Mumps&) = delete;
  Mumps& operator=(const Mumps&) = delete;
  ~Mumps() override {
    const auto lock = lock_sparse_library();
    state_.job = kEnd;
    call_(&state_);
  }

  void forget_values() { std::ranges::fill(values_, T{1}); }

  /// Returns the arithmetic that factoring will take.
  double analyse() {
    run(kAnalyse);
    require_success();
    return state_.rinfog[0];
  }

  void factor() {
    if (singular_) return;
    const double foreseen = 1e6 * state_.infog[kMegabytes] / (100 + state_.icntl[kSparePercent]);
    for (int& spare = state_.icntl[kSparePercent];; spare = 2 * spare + 100) {
      require_host_memory(foreseen * (100 + spare), fmt::format("a solve with sparse {} factors of order {}",
                                                                kSingle ? "fp32" : "fp64", state_.n));
      run(kFactor);
      if (!means_too_little_spare(state_.infog[kStatus]) || spare > kMostSparePercent) break;
    }
    require_success();
  }

  void solve(Side side, View b, Block x) override {
    if (singular_) {
      std::fill_n(x.data, x.rows * x.columns, std::numeric_limits<double>::quiet_NaN());
      return;
    }
    // MUMPS transposes without conjugating.
    const double sign = side == Side::kPlain ? 1 : -1;
    const auto work = column_major(sized_work(state_.n * b.columns), state_.n, b.columns);
    for (Index k = 0; k < b.columns; ++k) {
      for (Index i = 0; i < work.rows; ++i)
        work(i, k) = narrowed<T>({b(kParts * i, k), sign * b(kParts * i + kParts - 1, k)});
    }
    state_.icntl[kPlainSide] = side == Side::kPlain ? 1 : 0;
    state_.rhs = reinterpret_cast<decltype(state_.rhs)>(work.data);
    state_.nrhs = static_cast<int>(b.columns);
    state_.lrhs = state_.n;
    run(kSolve);
    require_success();
    for (Index k = 0; k < b.columns; ++k) {
      for (Index i = 0; i < work.rows; ++i) {
        x(kParts * i, k) = std::real(work(i, k));
        if constexpr (kIsComplex<T>) x(2 * i + 1, k) = sign * work(i, k).imag();
      }
    }
  }

  [[nodiscard]] bool has_zero_pivot() const override { return singular_; }
  [[nodiscard]] Determinant determinant() override {
    Determinant product;
    product.multiply({state_.rinfog[kMantissa], kIsComplex<T> ? state_.rinfog[kMantissa + 1] : 0});
    product.multiply_by_power_of_two(state_.infog[kExponent]);
    return product;
  }
  [[nodiscard]] bool has_only_positive_pivots() const {
    return !singular_ && state_.infog[kNegativePivots] == 0;
  }
  [[nodiscard]] Index bytes() const override {
    return count_of(state_.infog[kNumbers]) * Index{sizeof(T)} +
           count_of(state_.infog[kIndices]) * Index{sizeof(int)};
  }

 private:
  static constexpr bool kSingle = EntryType::of<T>().is_single;
  static constexpr Index kParts = EntryType::of<T>().parts();
  static constexpr int kWhich = pick<T>(0, 1, 2, 3);
  static constexpr int kMostSparePercent = 1'000'000;
  using State =
      std::tuple_element_t<kWhich,
                           std::tuple<SMUMPS_STRUC_C, DMUMPS_STRUC_C, CMUMPS_STRUC_C, ZMUMPS_STRUC_C>>;

  void load(const Compressed& a, const SparseJob& job) {
    a.for_each([&](Index i, Index j, Index entry) {
      if (job.positive_definite && j > i) return;
      const double row = job.scaling.rows == nullptr ? 1 : job.scaling.rows[kParts * i];
      const double column = job.scaling.columns == nullptr ? 1 : job.scaling.columns[kParts * j];
      const auto value = a.value(entry);
      rows_.push_back(static_cast<int>(i + 1));
      columns_.push_back(static_cast<int>(j + 1));
      values_.push_back(narrowed<T>({scaled(value.real(), row, column), scaled(value.imag(), row, column)}));
    });
  }

  T* sized_work(Index count) {
    work_.resize(count);
    return work_.data();
  }

  void run(int job) {
    const auto lock = lock_sparse_library();
    const blas::ThreadScope scope(threads_, state_.n);
    const FlushSubnormals flush(kSingle && (job == kFactor || job == kSolve));
    state_.job = job;
    call_(&state_);
  }

  void require_success() {
    const int status = state_.infog[kStatus];
    singular_ = means_singular(status);
    if (status >= 0 || singular_) return;
    if (means_out_of_memory(status))
      throw MachineError(fmt::format("too little memory for sparse factors of order {}", state_.n));
    throw MachineError(fmt::format("MUMPS failed with error {}, {}", status, state_.infog[kDetail]));
  }

  void (*call_)(State*) = std::get<kWhich>(sparse_library().mumps);
  int threads_;
  std::vector<int> order_;
  std::vector<int> rows_;
  std::vector<int> columns_;
  std::vector<T> values_;
  std::vector<T> work_;
  State state_{};
  bool singular_ = false;
};

}  // namespace

std::unique_ptr<SparseFactors> factor_with_mumps(const Compressed& a, const SparseJob& job,
                                                 const Report& report) {
  const EntryType type{.is_complex = a.type.is_complex, .is_single = job.single};
  return type.visit([&]<class T>(T) -> std::unique_ptr<SparseFactors> {
    auto factors = std::make_unique<Mumps<T>>(a, job);
    factors->analyse();
    report(0);
    factors->factor();
    return job.positive_definite && !factors->has_only_positive_pivots() ? nullptr : std::move(factors);
  });
}

double forecast_operations(const Compressed& a, std::span<const int> order) {
  if (a.entries() == 0) return 0;
  Mumps<double> pattern(a, {.order = order});
  pattern.forget_values();
  return pattern.analyse();
}

}  // namespace headroom::linear
