#include "attention/backward/check.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "attention/backward/reference.hpp"
#include "attention/common/real_queries.hpp"
#include "attention/common/verdict.hpp"
#include "base/random.hpp"
#include "runtime/nvtx/range.hpp"

namespace headroom::attention {
namespace {

constexpr std::int64_t kMostSampledRows = 64;
constexpr std::int64_t kFewestSampledRows = 4;
/// In multiplications.
constexpr std::int64_t kSampleBudget = std::int64_t{1} << 25;
constexpr double kExactBudget = 1 << 26;

/// `stored` is the type that the answer was rounded to.
RowErrors errors_of(ElementType stored, const void* answer, std::span<const GradientSum> row) {
  RowErrors errors;
  for (std::int64_t d = 0; d < std::ssize(row); ++d) {
    const double given = load_element(stored, answer, d);
    const double plain = round_to(stored, row[d].plain);
    // Loss scaling overflows on purpose, and needs to see that it did.
    if (!std::isfinite(given) && !std::isfinite(plain)) continue;
    errors.add(given, plain, row[d].exact);
    // A gradient's terms can cancel, but the errors of rounding them do not.
    errors.largest = std::max(errors.largest, std::sqrt(row[d].squares));
    errors.noise = std::max(errors.noise, row[d].noise);
  }
  return errors;
}

class GradientCheck {
 public:
  GradientCheck(const BackwardJob& job, bool checks_all, int threads)
      : job_(job),
        queries_(job.schedule),
        keys_(transposed(job.schedule)),
        reference_(job, !checks_all && static_cast<double>(element_count(job.q)) *
                                               static_cast<double>(queries_.most_keys()) >
                                           kExactBudget),
        checks_all_(checks_all),
        threads_(threads) {}

  AttendCheck run() && {
    check_queries();
    check_keys();
    if (job_.d_bias.data != nullptr) check_bias();
    if (job_.d_sinks != nullptr) check_sinks();
    return worst_;
  }

 private:
  /// For rows that each take so many pairs of a query and a key.
  [[nodiscard]] std::int64_t count_for(std::int64_t pairs) const {
    if (checks_all_) return std::numeric_limits<std::int64_t>::max();
    return std::clamp(kSampleBudget / (pairs + 1) / std::max(job_.q.dim, job_.v.dim), kFewestSampledRows,
                      kMostSampledRows);
  }

  void in_parallel(std::int64_t count, const auto& work) const {
#pragma omp parallel for schedule(dynamic) num_threads(threads_)
    for (std::int64_t i = 0; i < count; ++i) work(i);
  }

  void take(ElementType type, const std::vector<RowErrors>& errors) {
    const AttendCheck own = judge(type, errors);
    const std::int64_t rows = worst_.rows + own.rows;
    if (Verdict{own.error, own.bound}.severity() > Verdict{worst_.error, worst_.bound}.severity())
      worst_ = own;
    worst_.rows = rows;
  }

  RowErrors errors_in(const Heads& view, std::int64_t row, const GradientRow& reference) const {
    return errors_of(job_.type, row_of(job_.type, view, token_at(view, row / view.heads), row % view.heads),
                     reference);
  }

  void check_queries() {
    const std::int64_t heads = job_.q.heads;
    const auto rows = queries_.sample(token_count(job_.q), heads, count_for(queries_.most_keys()));
    std::vector<RowErrors> errors(rows.size());
    in_parallel(std::ssize(rows), [&](std::int64_t i) {
      errors[i] = errors_in(job_.dq, rows[i],
                            reference_.query_row(rows[i] / heads, static_cast<int>(rows[i] % heads)));
    });
    take(job_.type, errors);
  }

  void check_keys() {
    const std::int64_t heads = job_.k.heads;
    const auto rows = keys_.sample(token_count(job_.k), heads, count_for(keys_.most_keys() * job_.group));
    std::vector<RowErrors> of_keys(rows.size());
    std::vector<RowErrors> of_values(rows.size());
    in_parallel(std::ssize(rows), [&](std::int64_t i) {
      const auto [dk, dv] = reference_.key_rows(rows[i] / heads, static_cast<int>(rows[i] % heads));
      of_keys[i] = errors_in(job_.dk, rows[i], dk);
      of_values[i] = errors_in(job_.dv, rows[i], dv);
    });
    take(job_.type, of_keys);
    take(job_.type, of_values);
  }

  /// Of `all` entries, which share `pairs` among them.
  std::vector<RowErrors> sample_entries(std::int64_t all, std::int64_t pairs, const auto& errors_at) const {
    constexpr std::uint64_t kSeed = 7;
    std::vector<RowErrors> errors(std::min(all, count_for(pairs / all)));
    in_parallel(std::ssize(errors), [&](std::int64_t i) {
      errors[i] =
          errors_at(std::ssize(errors) == all ? i : static_cast<std::int64_t>(random_bits(kSeed, i) % all));
    });
    return errors;
  }

  void check_bias() {
    const BiasExtents size = extents_of_bias(job_);
    const ElementType type = job_.mask.bias_type.value_or(job_.type);
    const auto errors = sample_entries(
        std::int64_t{size.sequences} * size.heads * size.queries * size.keys,
        token_count(job_.q) * job_.q.heads * job_.k.tokens, [&](std::int64_t entry) {
          const auto key = static_cast<int>(entry % size.keys);
          const auto query = static_cast<int>(entry / size.keys % size.queries);
          const auto head = static_cast<int>(entry / size.keys / size.queries % size.heads);
          const auto sequence = static_cast<int>(entry / size.keys / size.queries / size.heads);
          const GradientSum sum = reference_.bias_entry(sequence, head, query, key);
          const std::int64_t offset =
              bias_offset(job_.d_bias, sequence, head, query, key) * element_bytes(type);
          return errors_of(type, static_cast<const std::byte*>(job_.d_bias.data) + offset, {&sum, 1});
        });
    take(element_traits(type).epsilon > element_traits(job_.type).epsilon ? type : job_.type, errors);
  }

  void check_sinks() {
    take(job_.type, sample_entries(job_.q.heads, token_count(job_.q) * job_.q.heads, [&](std::int64_t head) {
           const GradientSum sum = reference_.sink_entry(static_cast<int>(head));
           return errors_of(ElementType::kFloat32, job_.d_sinks + head, {&sum, 1});
         }));
  }

  const BackwardJob& job_;
  RealQueries queries_;
  RealQueries keys_;
  GradientReference reference_;
  bool checks_all_;
  int threads_;
  AttendCheck worst_{.passed = true};
};

}  // namespace

AttendCheck check_sample(const BackwardJob& job, int threads) {
  const NvtxRange nvtx("attend_backward.check");
  return GradientCheck(job, false, threads).run();
}

AttendCheck check_every_row(const BackwardJob& job, int threads) {
  return GradientCheck(job, true, threads).run();
}

}  // namespace headroom::attention
