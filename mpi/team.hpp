// The ranks of one mpirun, and how they stay in step. Every collective starts with a barrier that also
// carries errors: a rank that throws takes its error to the next barrier, where the others learn of it and
// stop, so none waits for ever. Hence nothing may throw between a barrier and the end of the collective after
// it.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "linear/double_double.hpp"

namespace headroom::mpi {

/// A rank's row or column in the grid.
struct Coordinate {
  int index = 0;
  int count = 1;
};

class Team {
 public:
  /// Starts MPI, and lays the ranks out on the squarest grid that takes them all.
  Team(int& argc, char**& argv);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  /// Runs `work` and returns an exit code, the same on every rank. The lowest rank that failed prints why.
  int run(const std::function<void()>& work) const;

  [[nodiscard]] bool is_root() const { return rank_ == 0; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] Coordinate row() const { return row_; }
  [[nodiscard]] Coordinate column() const { return column_; }
  /// ScaLAPACK's handle of the grid.
  [[nodiscard]] int context() const { return context_; }
  /// This rank's share of its machine's cores.
  [[nodiscard]] int fair_threads() const;

  /// Throws if another rank has failed, or has reached a barrier with another step or detail.
  void barrier(std::string_view step, std::int64_t detail = 0) const;
  [[nodiscard]] bool agree_on(std::uint64_t value) const;
  /// Throws MachineError unless each machine has room for the bytes of all its ranks.
  void require_memory(double bytes, std::string_view purpose) const;

  /// In place, leaving the same bits on every rank.
  void sum(std::span<double> values) const;
  void sum(std::span<long double> values) const;
  void sum(std::span<linear::DoubleDouble> values) const;
  void maximum(std::span<double> values) const;

 private:
  [[nodiscard]] int fail(int exit_code, const std::string& message) const;

  int rank_ = 0;
  int size_ = 1;
  int ranks_on_machine_ = 1;
  int machine_ = 0;  ///< The communicator of those ranks, as a Fortran handle.
  int context_ = 0;
  Coordinate row_;
  Coordinate column_;
};

}  // namespace headroom::mpi
