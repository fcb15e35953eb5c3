// The error against FP64 may be twice that of plain attention in the same type, plus one rounding of the
// output, plus the noise of summing in FP32. The rule is applied to the rows together and again to each row:
// the outputs of long rows are small, and a bound set by short rows would let them be wholly wrong.
#include "attention/forward/check.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "attention/common/reference.hpp"
#include "base/random.hpp"
#include "runtime/nvtx/range.hpp"

namespace headroom::attention {
namespace {

constexpr std::int64_t kMostRows = 256;
constexpr std::int64_t kFewestColumns = 8;
constexpr std::int64_t kFewestRows = 16;
constexpr std::int64_t kSampledKeyElements = std::int64_t{1} << 26;
constexpr std::uint64_t kSampleSeed = 7;
constexpr double kFloatEpsilon = element_traits(ElementType::kFloat32).epsilon;

struct Verdict {
  double error = 0;
  double bound = 0;

  [[nodiscard]] bool passed() const { return error <= bound; }
  /// Infinite for a failure by NaN.
  [[nodiscard]] double severity() const {
    if (error == 0 && passed()) return 0;
    return std::isnan(error / bound) ? HUGE_VAL : error / bound;
  }
};

struct RowErrors {
  double error = 0;
  double plain_error = 0;
  double largest = 0;
  double noise = 0;
  Verdict lse;
};

/// Unlike std::max, keeps a NaN.
double worse(double error, double other) { return std::isnan(error) || error > other ? error : other; }

RowErrors measure(const Job& job, std::int64_t token, std::int64_t head) {
  const ExactRow exact = exact_row(job, token, head);
  const std::vector<float> plain = plain_row(job, token, head);
  const EntryToken at = token_at(job.q, token);
  const void* answer = row_of(job.type, job.out, at, head);
  RowErrors row;
  for (std::int64_t d = 0; d < job.v.dim; ++d) {
    row.error = worse(row.error, std::abs(load_element(job.type, answer, d) - exact.out[d]));
    // An overflow in plain attention earns no allowance.
    if (std::isfinite(plain[d]))
      row.plain_error = std::max(row.plain_error, std::abs(plain[d] - exact.out[d]));
    row.largest = std::max(row.largest, std::abs(exact.out[d]));
  }
  const double weight_noise = kFloatEpsilon * (exact.score_size + std::sqrt(static_cast<double>(exact.keys)));
  // Rounding the weights costs about a step of that size. A wide head has outputs as large, but all of a
  // narrow one's may cancel by chance.
  if (job.v.dim < kFewestColumns) row.largest = std::max(row.largest, exact.usual_size);
  row.noise = weight_noise * exact.value_size;
  if (job.lse != nullptr) {
    const double lse = job.lse[row_index(job, at, head)];
    row.lse = {.error = lse == exact.lse ? 0 : std::abs(lse - exact.lse),
               .bound = exact.keys == 0 ? 0 : 4 * (weight_noise + kFloatEpsilon * std::abs(exact.lse))};
  }
  return row;
}

/// The spacing of the type's numbers near `size`, at most.
double spacing(ElementType type, double size) {
  return size == 0 ? 0 : element_traits(type).epsilon * std::max(size, element_traits(type).smallest_normal);
}

AttendCheck judge(ElementType type, const std::vector<RowErrors>& rows) {
  double plain_error = 0;
  double largest = 0;
  for (const RowErrors& row : rows) {
    plain_error = std::max(plain_error, row.plain_error);
    largest = std::max(largest, row.largest);
  }
  const double joint_bound = 2 * plain_error + spacing(type, largest) / 2;
  Verdict out;
  Verdict lse;
  for (const RowErrors& row : rows) {
    // Plain attention can be lucky in a single row, so there the rounding counts as a whole step.
    const double own_bound = 2 * row.plain_error + spacing(type, row.largest);
    const Verdict verdict{.error = row.error, .bound = std::min(joint_bound, own_bound) + row.noise};
    if (verdict.severity() > out.severity()) out = verdict;
    if (row.lse.severity() > lse.severity()) lse = row.lse;
  }
  return {.passed = out.passed() && lse.passed(),
          .rows = std::ssize(rows),
          .error = out.error,
          .bound = out.bound,
          .lse_error = lse.error,
          .lse_bound = lse.bound};
}

/// Row r is head `r % heads` of token `r / heads`.
AttendCheck check_rows(const Job& job, const std::vector<std::int64_t>& rows, int threads) {
  std::vector<RowErrors> errors(rows.size());
#pragma omp parallel for schedule(dynamic) num_threads(threads)
  for (std::size_t i = 0; i < rows.size(); ++i) {
    errors[i] = measure(job, rows[i] / job.q.heads, rows[i] % job.q.heads);
  }
  return judge(job.type, errors);
}

/// The real queries of the batch, numbered without the padding, and the sequence with the most keys.
class RealQueries {
 public:
  explicit RealQueries(const Schedule& schedule) : queries_(schedule.queries) {
    for (int sequence = 0; sequence < queries_.sequences; ++sequence) {
      const Span queries = tokens_in_run(sequence);
      before_.push_back(before_.back() + queries.size());
      if (const int keys = real_tokens(schedule.keys, sequence).size();
          keys > most_keys_ && queries.size() > 0) {
        most_keys_ = keys;
        longest_ = queries;
      }
    }
  }

  [[nodiscard]] std::int64_t count() const { return before_.back(); }
  [[nodiscard]] std::int64_t most_keys() const { return most_keys_; }
  [[nodiscard]] Span longest() const { return longest_; }
  [[nodiscard]] std::int64_t token(std::int64_t number) const {
    const auto sequence = static_cast<int>(std::ranges::upper_bound(before_, number) - before_.begin()) - 1;
    return tokens_in_run(sequence).begin + number - before_[sequence];
  }

 private:
  [[nodiscard]] Span tokens_in_run(int sequence) const {
    const Span own = real_tokens(queries_, sequence);
    const int origin = queries_.is_packed ? 0 : sequence * queries_.tokens;
    return {origin + own.begin, origin + own.end};
  }

  Packing queries_;
  std::vector<int> before_{0};
  int most_keys_ = 0;
  Span longest_;
};

}  // namespace

AttendCheck check_sample(const Job& job, int threads) {
  const NvtxRange nvtx("attend.check");
  const RealQueries real(job.schedule);
  const std::int64_t heads = job.q.heads;
  const std::int64_t row_cost = (real.most_keys() + 1) * std::max(job.q.dim, job.v.dim);
  const std::int64_t count = std::clamp(kSampledKeyElements / row_cost, kFewestRows, kMostRows);
  const std::int64_t all = token_count(job.q) * heads;
  if (all <= count) return check_every_row(job, threads);
  std::vector<std::int64_t> rows{0, all - 1};
  const auto add = [&rows](std::int64_t row) {
    if (std::ranges::find(rows, row) == rows.end()) rows.push_back(row);
  };
  if (real.most_keys() > 0) {
    add(real.longest().begin * heads);
    add(real.longest().end * heads - 1);
  }
  const std::int64_t real_rows = real.count() * heads;
  const bool few = real_rows <= count;
  for (std::int64_t draw = 0; std::ssize(rows) < count && (!few || draw < real_rows); ++draw) {
    const auto number = few ? draw : static_cast<std::int64_t>(random_bits(kSampleSeed, draw) % real_rows);
    add(real.token(number / heads) * heads + number % heads);
  }
  return check_rows(job, rows, threads);
}

AttendCheck check_every_row(const Job& job, int threads) {
  std::vector<std::int64_t> rows(token_count(job.q) * job.q.heads);
  std::iota(rows.begin(), rows.end(), 0);
  return check_rows(job, rows, threads);
}

}  // namespace headroom::attention
