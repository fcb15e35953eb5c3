#include "backtest/planning/series_graph.hpp"

#include <algorithm>
#include <bit>
#include <tuple>

#include "backtest/signals/series_tile.hpp"

namespace headroom::backtest {
namespace {

using Kind = Series::Kind;

auto identity(const Series& s) {
  const auto& [a, b, c] = s.terms;
  return std::tie(s.length, a.series, b.series, c.series, s.kind, s.smoothing, s.operation, s.window, s.fp32,
                  s.from, s.term_count, s.constant, a.weight, b.weight, c.weight);
}

bool looks_back(const Series& series) {
  return series.kind == Kind::kBlend || series.kind == Kind::kWindow || series.kind == Kind::kFilter;
}

}  // namespace

std::size_t SeriesGraph::Identity::operator()(const Series& series) const {
  std::size_t hash = 0;
  const auto mix = [&](auto field) {
    // Adding zero makes -0 a plain one, which it equals.
    if constexpr (std::is_same_v<decltype(field), double>)
      hash = hash * 1'000'003 + std::bit_cast<std::uint64_t>(field + 0.0);
    else
      hash = hash * 1'000'003 + static_cast<std::size_t>(field);
  };
  std::apply([&](auto... fields) { (mix(fields), ...); }, identity(series));
  return hash;
}

bool SeriesGraph::Identity::operator()(const Series& a, const Series& b) const {
  return identity(a) == identity(b);
}

Node SeriesGraph::column_at(int slot) { return define({.kind = Kind::kColumn, .from = slot}, 0); }

Node SeriesGraph::constant(double value) { return define({.kind = Kind::kConstant, .constant = value}, 0); }

Node SeriesGraph::sum(const std::vector<Weighted>& terms) {
  if (terms.size() == 1 && terms[0].weight == 1) return terms[0].node;
  return define(reading({.kind = Kind::kBlend}, terms), latest_start(terms));
}

Node SeriesGraph::combine(Operation operation, Node a, Node b) {
  const std::vector<Weighted> terms{{1, a}, {1, b}};
  return define(reading({.kind = Kind::kCombine, .operation = operation}, terms), latest_start(terms));
}

Node SeriesGraph::window(Window window, Node x, int length) {
  if (length == 1 && window != Window::kVariance) return x;
  std::vector<Weighted> terms{{1, x}};
  if (window == Window::kVariance) terms.push_back({1, this->window(Window::kMean, x, length)});
  Series series = reading({.kind = Kind::kWindow, .window = window, .length = length}, terms);
  // Hull averages are of sums, which then need no memory of their own.
  const Series& source = definitions_[view_of(x).definition].series;
  if (window == Window::kWeightedMean && source.kind == Kind::kBlend && source.length == 0) {
    series.terms = source.terms;
    series.term_count = source.term_count;
  }
  return define(series, first_defined(x) + length - 1);
}

Node SeriesGraph::filter(Node x, const std::vector<double>& weights) {
  const auto length = static_cast<int>(weights.size());
  const auto [entry, is_new] = known_weights_.try_emplace(weights, static_cast<int>(weights_.size()));
  if (is_new) weights_.insert(weights_.end(), weights.begin(), weights.end());
  return define(reading({.kind = Kind::kFilter, .length = length, .from = entry->second}, {{1, x}}),
                first_defined(x) + length - 1);
}

Node SeriesGraph::smooth(Node x, int length, double pace) {
  const int first = first_defined(x);
  if (has_gaps(x)) {
    const auto [state, count] = running_mean(x, length, pace);
    return starting_at(once_counted(state, count, length), first + length - 1);
  }
  return define(reading({.kind = Kind::kSmooth, .length = length, .from = first, .constant = pace}, {{1, x}}),
                first + length - 1);
}

SeriesGraph::Running SeriesGraph::running_mean(Node x, int length, double pace) {
  const int first = first_defined(x);
  const Node count = define(
      reading({.kind = Kind::kSmooth, .smoothing = Series::Smoothing::kCount, .from = first}, {{1, x}}),
      first);
  const Series state{.kind = Kind::kSmooth,
                     .smoothing = Series::Smoothing::kDefinedValues,
                     .length = length,
                     .constant = pace};
  return {define(reading(state, {{1, x}, {1, count}}), first), count};
}

// The root of a negative number is NaN, which even a weight of 0 passes on.
Node SeriesGraph::once_counted(Node x, Node count, int least) {
  const Node surplus = sum({{1, count}, {-static_cast<double>(least), constant(1)}});
  return sum({{1, x}, {0, combine(Operation::kRoot, surplus, surplus)}});
}

Node SeriesGraph::lag(Node x, int bars) {
  if (bars == 0) return x;
  return define(reading({.kind = Kind::kBlend, .length = bars}, {{1, x}}), first_defined(x) + bars);
}

Node SeriesGraph::starting_at(Node x, int row) {
  return node_for(view_of(x).definition, std::max(row, first_defined(x)));
}

Node SeriesGraph::gather(Weighted now, int frame, SeriesGraph& candles, Node past, int first) {
  candles_.at(frame) = &candles;
  const Node offsets = define({.kind = Kind::kCandleOffsets, .from = frame}, 0);
  Series series = reading({.kind = Kind::kGather, .from = frame}, {now, {1, offsets}});
  series.terms[2].series = candles.view_of(past).definition;
  return define(series, std::max(first, first_defined(now.node)));
}

Node SeriesGraph::splice(Node before, Node after, int row) {
  return define(reading({.kind = Kind::kSplice, .from = row}, {{1, before}, {1, after}}),
                first_defined(before));
}

Node SeriesGraph::edge(Node value, Node size, double band, Weighted offset, bool fp32) {
  // Even an edge that is never defined must have the element type that the comparison reads.
  const Series series =
      reading({.kind = Kind::kEdge, .fp32 = fp32, .constant = band}, {{1, value}, {1, size}, offset});
  return starting_at(define(series, 0), first_defined(value));
}

Series SeriesGraph::reading(Series series, const std::vector<Weighted>& terms) const {
  for (const auto& [weight, node] : terms)
    series.terms.at(series.term_count++) = {view_of(node).definition, weight};
  return series;
}

int SeriesGraph::latest_start(const std::vector<Weighted>& terms) const {
  int first = 0;
  for (const Weighted& term : terms) first = std::max(first, first_defined(term.node));
  return first;
}

Node SeriesGraph::define(const Series& series, int first) {
  if (first >= rows_) return starting_at(constant(0), kNever);  // It is never read, so it needs no history.
  const auto [entry, is_new] = known_definitions_.try_emplace(series, static_cast<int>(definitions_.size()));
  if (is_new) definitions_.push_back({series, may_have_gaps(series)});
  return node_for(entry->second, first);
}

bool SeriesGraph::may_have_gaps(const Series& series) const {
  const auto source = [&](int term) -> const Definition& {
    return definitions_[series.terms.at(term).series];
  };
  if (series.kind == Kind::kColumn) return series.from >= kPriceSlots;
  if (series.kind == Kind::kCombine &&
      (series.operation == Operation::kQuotient || series.operation == Operation::kLog))
    return true;
  if (series.kind == Kind::kCombine && series.operation == Operation::kRoot &&
      source(0).series.window != Window::kVariance)
    return true;
  if (series.kind == Kind::kGather && candles_.at(series.from)->definitions_[series.terms[2].series].has_gaps)
    return true;
  for (int term = 0; term < series.term_count; ++term) {
    if (source(term).has_gaps) return true;
  }
  return false;
}

Node SeriesGraph::node_for(int definition, int first) {
  if (first >= rows_) first = kNever;
  const auto [entry, is_new] =
      known_views_.try_emplace(std::int64_t{first} << 32 | definition, static_cast<Node>(views_.size()));
  if (is_new) views_.push_back({definition, first});
  return entry->second;
}

int SeriesGraph::place_definition(int definition) {
  if (definitions_[definition].slot >= 0) return definitions_[definition].slot;
  Series series = definitions_[definition].series;
  int stage = is_input(series) ? 0 : 1;
  for (int i = 0; i < series.term_count; ++i) {
    const int source = series.terms.at(i).series = place_definition(series.terms.at(i).series);
    if (looks_back(series)) keep_history(source, ceil_div(series.length, kRunBars));
    stage = std::max(stage, placed_[source].stage + 1);
  }
  if (series.kind == Kind::kGather)
    series.terms[2].series = candles_.at(series.from)->place_definition(series.terms[2].series);
  series.index = static_cast<int>(placed_.size());
  placed_.push_back({series, stage});
  if (series.kind == Kind::kSmooth) keep_history(series.index, 1);
  return definitions_[definition].slot = series.index;
}

Band SeriesGraph::place_terms(Node x) {
  const Series series = definitions_[view_of(x).definition].series;
  if (series.kind != Kind::kBlend || series.term_count != 2) return {{{place(x), 0.5}, {place(x), 0.5}}};
  const auto placed = [&](const Term& term) { return Term{place_definition(term.series), term.weight}; };
  return {placed(series.terms[0]), placed(series.terms[1])};
}

void SeriesGraph::keep_history(int slot, int runs) {
  placed_[slot].series.history_runs = std::max(placed_[slot].series.history_runs, runs);
  history_runs_ = std::max(history_runs_, runs);
}

SeriesPlan SeriesGraph::schedule() const {
  std::vector<Placed> order = placed_;
  std::ranges::sort(order, {},
                    [](const Placed& placed) { return std::pair(placed.stage, placed.series.index); });
  SeriesPlan plan{.stage_ends = {0}, .weights = weights_, .shape = {.halo = halo()}};
  for (const auto& [series, stage] : order) {
    plan.stage_ends.resize(stage + 1, static_cast<int>(plan.series.size()));
    plan.series.push_back(series);
    ++plan.stage_ends.back();
  }
  return plan;
}

}  // namespace headroom::backtest
