// Takes the systems of a stack one after another.
#pragma once

#include <fmt/format.h>

#include <numeric>
#include <vector>

#include "headroom/error.hpp"
#include "linear/stack/axes.hpp"

namespace headroom::linear {

/// Calls job(index, options), and adds the system's name to an error that it throws.
void run_system(Axes axes, Index index, const auto& options, const auto& job) {
  if (axes.empty()) return job(index, options);
  const auto named = [&](const Error& error) {
    return fmt::format("system {}: {}", index_name(axes, index), error.what());
  };
  try {
    job(index, options);
  } catch (const SingularError& error) {
    throw SingularError(named(error));
  } catch (const NoAnswerError& error) {
    throw NoAnswerError(named(error));
  } catch (const InputError& error) {
    throw InputError(named(error));
  }
}

inline std::vector<Index> every_system(Axes axes) {
  std::vector<Index> systems(count_matrices(axes));
  std::iota(systems.begin(), systems.end(), 0);
  return systems;
}

/// Calls job(index, options) for each system, with a progress callback that counts it as its share of all.
void run_in_turn(Axes axes, const std::vector<Index>& systems, auto options, const auto& job) {
  std::size_t turn = 0;
  if (options.progress && systems.size() > 1) {
    options.progress = [&, whole = options.progress](double share) {
      return whole((static_cast<double>(turn) + share) / static_cast<double>(systems.size()));
    };
  }
  for (; turn < systems.size(); ++turn) run_system(axes, systems[turn], options, job);
}

}  // namespace headroom::linear
