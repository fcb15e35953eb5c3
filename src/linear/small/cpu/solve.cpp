// Deals a stack's systems to threads, and to the lanes of their SIMD vectors.
#include <algorithm>
#include <optional>

#include "linear/small/cpu/interleaved.hpp"
#include "runtime/memory/host_memory.hpp"
#include "runtime/share_tasks.hpp"

namespace headroom::linear::small {
namespace {

/// The places of an operand's entries, in the order in which they are interleaved.
struct Places {
  std::vector<Index> offsets;
  std::vector<double> signs;

  Places(const Operand& operand, int lines, int length, bool by_rows) {
    offsets.reserve(static_cast<std::size_t>(lines) * length);
    signs.reserve(offsets.capacity());
    for (int line = 0; line < lines; ++line) {
      for (int along = 0; along < length; ++along) {
        offsets.push_back(by_rows ? operand.offset(line, along) : operand.offset(along, line));
        signs.push_back(by_rows ? operand.sign(line, along) : 1);
      }
    }
  }
};

template <class Part>
void interleave_as(const Part* data, const Places& places, std::span<const Index> origins, double* to) {
  for (std::size_t entry = 0; entry < places.offsets.size(); ++entry) {
    const Part* from = data + places.offsets[entry];
    const double sign = places.signs[entry];
    for (const Index origin : origins) *to++ = sign * from[origin];
  }
}

void interleave(const Operand& from, const Places& places, std::span<const Index> origins, double* to) {
  from.is_single ? interleave_as(reinterpret_cast<const float*>(from.data), places, origins, to)
                 : interleave_as(reinterpret_cast<const double*>(from.data), places, origins, to);
}

/// One thread's memory.
class Worker {
 public:
  Worker(const Job& job, std::span<Outcome> outcomes)
      : job_(job),
        outcomes_(outcomes),
        of_a_(job.a, job.order, job.order, true),
        of_b_(job.b, job.columns, job.order, false),
        of_x_(job.x, job.columns, job.order, false),
        memory_(
            lanes_ * (of_a_.offsets.size() + 2 * of_b_.offsets.size() + Interleaved::work_size(job.order)),
            "small systems") {}

  void solve(Index first, Index end) {
    double* b = memory_.data() + lanes_ * of_a_.offsets.size();
    double* x = b + lanes_ * of_b_.offsets.size();
    Interleaved systems{memory_.data(), b, x, x + lanes_ * of_x_.offsets.size(), !outcomes_.empty()};
    for (; first < end; first += static_cast<Index>(lanes_)) solve_vector(systems, first, end);
  }

  [[nodiscard]] const std::vector<Index>& left() const { return left_; }

 private:
  /// Spare lanes repeat the last system.
  void solve_vector(Interleaved& systems, Index first, Index end) {
    std::array<Index, kMostLanes> a{};
    std::array<Index, kMostLanes> b{};
    std::array<Index, kMostLanes> x{};
    for (std::size_t lane = 0; lane < lanes_; ++lane) {
      const Origins origins = job_.origins(std::min(first + static_cast<Index>(lane), end - 1));
      a[lane] = origins.a;
      b[lane] = origins.b;
      x[lane] = origins.x;
    }
    interleave(job_.a, of_a_, std::span(a).first(lanes_), systems.a);
    interleave(job_.b, of_b_, std::span(b).first(lanes_), systems.b);
    solve_interleaved(job_, systems);
    const Operand solutions = job_.x;
    for (std::size_t lane = 0; lane < lanes_ && first < end; ++lane, ++first) {
      if (!systems.is_solved[lane]) {
        left_.push_back(first);
        continue;
      }
      for (std::size_t entry = 0; entry < of_x_.offsets.size(); ++entry)
        solutions.store(x[lane] + of_x_.offsets[entry], systems.x[entry * lanes_ + lane]);
      if (systems.measures) outcomes_[first] = systems.outcomes[lane];
    }
  }

  const Job& job_;
  std::span<Outcome> outcomes_;
  std::size_t lanes_ = simd_lanes();
  Places of_a_;
  Places of_b_;
  Places of_x_;
  HostBuffer<double> memory_;
  std::vector<Index> left_;
};

}  // namespace

std::vector<Index> solve_on_cpu(const Job& job, const Execution& execution, std::span<Outcome> outcomes) {
  // About a tenth of a millisecond.
  constexpr Index kEntriesOfATask = 1 << 14;
  const Index share = round_up(ceil_div(kEntriesOfATask, job.order * (job.order + job.columns)), kMostLanes);
  const Index tasks = ceil_div(job.count, share);
  std::vector<std::optional<Worker>> workers(std::min<Index>(tasks, execution.threads));
  share_tasks(tasks, execution.threads, execution, [&](std::size_t task, int thread, const auto&) {
    std::optional<Worker>& own = workers[thread];
    const Index first = static_cast<Index>(task) * share;
    (own ? *own : own.emplace(job, outcomes)).solve(first, std::min(first + share, job.count));
  });
  std::vector<Index> left;
  for (const auto& worker : workers) {
    if (worker) left.insert(left.end(), worker->left().begin(), worker->left().end());
  }
  std::ranges::sort(left);
  return left;
}

}  // namespace headroom::linear::small
