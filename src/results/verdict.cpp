#include "results/verdict.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "backtest/analysis/ranking.hpp"

namespace headroom::results {
namespace {

constexpr double kSignificance = 0.05;
constexpr double kNoBetterThanChance = 0.5;

std::string shuffles_in_words(const Luck& luck, double p_value) {
  return fmt::format("{} of {} shuffled histories had a winner as good (p = {:.2g})", luck.as_good,
                     luck.shuffled_bests.size(), p_value);
}

std::string halves_in_words(double pbo) {
  return fmt::format(
      "the best row of one half of the days fell below the median of the other in {:.0f}% of the splits",
      100 * pbo);
}

}  // namespace

std::string verdict_of(const SweepResult& result) {
  const Metrics& winner = result.rows[result.ranking[0]];
  if (backtest::is_idle(winner)) return "No combination took a position, so there is no winner to judge.";
  if (winner.total_return < 0)
    return fmt::format("The winner loses {:.3g}% of its equity, so it shows no edge, lucky or not.",
                       -100 * winner.total_return);
  const Luck& luck = result.luck;
  const bool is_overfitted = luck.pbo.value_or(0) >= kNoBetterThanChance;
  if (const auto p_value = luck.p_value) {
    if (std::isnan(luck.best))
      return "Nothing here shows that the winner is more than luck: it has too few trades, or no value to "
             "rank by.";
    const std::string shuffles = shuffles_in_words(luck, *p_value);
    if (*p_value > kSignificance && luck.as_good == 0)
      return fmt::format("There are too few shuffles to tell luck from skill: {}.", shuffles);
    if (*p_value > kSignificance) return fmt::format("The winner may well be luck: {}.", shuffles);
    if (!is_overfitted) return fmt::format("The winner is unlikely to be luck: {}.", shuffles);
    return fmt::format(
        "The rule is unlikely to be luck, but the choice of its parameters may be: {}, yet {}.", shuffles,
        halves_in_words(luck.pbo.value_or(0)));
  }
  if (is_overfitted)
    return fmt::format("The winner may well be luck: {}.", halves_in_words(luck.pbo.value_or(0)));
  const double deflated = result.guards ? result.guards->deflated_sharpe : NAN;
  if (std::isnan(deflated))
    return "Nothing here shows that the winner is more than luck: it has no deflated Sharpe ratio.";
  const bool passes = deflated >= 1 - kSignificance;
  return fmt::format("The winner {} luck: its deflated Sharpe ratio is {:.3f}, {} {}.",
                     passes ? "is unlikely to be" : "may well be", deflated, passes ? "at least" : "under",
                     1 - kSignificance);
}

std::string edge_of(const SweepResult& result) {
  const Metrics& best = result.rows[result.ranking[0]];
  // Of rows that trade alike the first wins, which says nothing of those beyond.
  if (result.ranking.size() > 1 && result.rows[result.ranking[1]].total_return == best.total_return)
    return "";
  const std::vector<double> winner = result.combination(result.ranking[0]);
  std::vector<std::string> edges;
  for (std::size_t i = 0; i < winner.size(); ++i) {
    const auto& [name, values] = result.params[i];
    // Of two values either is an edge, and the least cost always wins.
    if (values.size() < 3 || name == "fee" || name == "slippage") continue;
    const auto [least, most] = std::ranges::minmax(values);
    if (winner[i] == least || winner[i] == most)
      edges.push_back(fmt::format("the {} {}", winner[i] == least ? "least" : "greatest", name));
  }
  return edges.empty()
             ? ""
             : fmt::format("The winner lies on the grid's edge, with {}, so a better one may lie beyond.",
                           fmt::join(edges, " and "));
}

}  // namespace headroom::results
