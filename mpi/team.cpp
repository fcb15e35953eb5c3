#include "team.hpp"

#include <fmt/format.h>
#include <mpi.h>
#include <omp.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <limits>
#include <new>
#include <thread>

#include "headroom/error.hpp"
#include "runtime/memory/host_memory.hpp"
#include "scalapack.hpp"

namespace headroom::mpi {
namespace {

constexpr int kNoAnswer = 1;
constexpr int kBadInput = 2;
constexpr int kMachineCannot = 3;
constexpr int kExitCodes = 4;

/// Another rank has failed, and has told the user.
struct Stopped : std::exception {
  explicit Stopped(int code) : exit_code(code) {}
  int exit_code;
};

struct RankStatus {
  int exit_code = 0;  ///< That of the first rank to have failed.
  int first_failed = 0;
  bool all_failed = false;
  bool same_purpose = false;
};

RankStatus exchange_status(int rank, int exit_code, std::uint64_t purpose) {
  constexpr auto kNobody = std::numeric_limits<std::uint64_t>::max();
  const std::uint64_t failure = static_cast<std::uint64_t>(rank) * kExitCodes + exit_code;
  std::array<std::uint64_t, 4> least{exit_code != 0 ? failure : kNobody, exit_code != 0, purpose, ~purpose};
  MPI_Allreduce(MPI_IN_PLACE, least.data(), least.size(), MPI_UINT64_T, MPI_MIN, MPI_COMM_WORLD);
  if (least[0] == kNobody) return {.same_purpose = least[2] == ~least[3]};
  return {.exit_code = static_cast<int>(least[0] % kExitCodes),
          .first_failed = static_cast<int>(least[0] / kExitCodes),
          .all_failed = least[1] != 0};
}

// MPI_Allreduce may round differently on each rank, and the ranks would then take different branches.
template <class T>
void reduce(const Team& team, std::span<T> values, MPI_Datatype type, MPI_Op operation) {
  const auto count = static_cast<int>(values.size());
  MPI_Reduce(team.is_root() ? MPI_IN_PLACE : values.data(), values.data(), count, type, operation, 0,
             MPI_COMM_WORLD);
  MPI_Bcast(values.data(), count, type, 0, MPI_COMM_WORLD);
}

void add_doubled(void* terms, void* sums, int* count, MPI_Datatype* /*type*/) {
  auto* sum = static_cast<linear::DoubleDouble*>(sums);
  std::transform(sum, sum + *count, static_cast<linear::DoubleDouble*>(terms), sum, std::plus());
}

int grid_rows(int ranks) {
  int rows = 1;
  for (int divisor = 2; divisor * divisor <= ranks; ++divisor) rows = ranks % divisor == 0 ? divisor : rows;
  return rows;
}

}  // namespace

Team::Team(int& argc, char**& argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);
  MPI_Comm machine = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Comm_size(machine, &ranks_on_machine_);
  machine_ = MPI_Comm_c2f(machine);
  Cblacs_get(0, 0, &context_);
  Cblacs_gridinit(&context_, "Row", grid_rows(size_), size_ / grid_rows(size_));
  Cblacs_gridinfo(context_, &row_.count, &column_.count, &row_.index, &column_.index);
}

Team::~Team() {
  Cblacs_gridexit(context_);
  Cblacs_exit(1);
  MPI_Comm machine = MPI_Comm_f2c(machine_);
  MPI_Comm_free(&machine);
  MPI_Finalize();
}

int Team::run(const std::function<void()>& work) const {
  try {
    work();
    barrier("end");
    return 0;
  } catch (const Stopped& stopped) {
    return stopped.exit_code;
  } catch (const InputError& error) {
    return fail(kBadInput, error.what());
  } catch (const MachineError& error) {
    return fail(kMachineCannot, error.what());
  } catch (const std::bad_alloc&) {
    return fail(kMachineCannot, "too little memory");
  } catch (const std::exception& error) {
    return fail(kNoAnswer, error.what());
  }
}

int Team::fail(int exit_code, const std::string& message) const {
  const RankStatus status = exchange_status(rank_, exit_code, 0);
  if (status.first_failed == rank_) {
    const std::string where = status.all_failed ? "" : fmt::format("rank {}: ", rank_);
    std::fputs(fmt::format("headroom-mpi: {}{}\n", where, message).c_str(), stderr);
  }
  return status.exit_code;
}

int Team::fair_threads() const {
  const int share = static_cast<int>(std::thread::hardware_concurrency()) / ranks_on_machine_;
  return std::clamp(share, 1, omp_get_max_threads());
}

void Team::barrier(std::string_view step, std::int64_t detail) const {
  if (!agree_on(std::hash<std::string_view>()(step) + detail)) {
    throw MachineError(
        "the ranks have taken different steps; give them the same arguments, build and kind of CPU");
  }
}

bool Team::agree_on(std::uint64_t value) const {
  const RankStatus status = exchange_status(rank_, 0, value);
  if (status.exit_code != 0) throw Stopped(status.exit_code);
  return status.same_purpose;
}

void Team::require_memory(double bytes, std::string_view purpose) const {
  barrier("count memory");
  double together = 0;
  MPI_Allreduce(&bytes, &together, 1, MPI_DOUBLE, MPI_SUM, MPI_Comm_f2c(machine_));
  // An address-space limit applies to each process alone, so the other ranks' bytes do not count against it.
  rlimit limit{};
  const bool limited_alone = getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
  require_host_memory(limited_alone ? bytes : together, purpose);
  barrier("take memory");
}

void Team::sum(std::span<double> values) const {
  barrier("sum", std::ssize(values));
  reduce(*this, values, MPI_DOUBLE, MPI_SUM);
}

void Team::sum(std::span<long double> values) const {
  barrier("extended sum", std::ssize(values));
  reduce(*this, values, MPI_LONG_DOUBLE, MPI_SUM);
}

void Team::sum(std::span<linear::DoubleDouble> values) const {
  barrier("doubled sum", std::ssize(values));
  MPI_Op addition = MPI_OP_NULL;
  MPI_Op_create(add_doubled, 1, &addition);
  reduce(*this, values, MPI_C_DOUBLE_COMPLEX, addition);  // Any pair of doubles would do.
  MPI_Op_free(&addition);
}

void Team::maximum(std::span<double> values) const {
  barrier("maximum", std::ssize(values));
  reduce(*this, values, MPI_DOUBLE, MPI_MAX);
}

}  // namespace headroom::mpi
