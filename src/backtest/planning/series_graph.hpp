// Collects the series of one axis, each distinct one once. Only those that a comparison needs get a place.
#pragma once

#include <cstddef>
#include <map>
#include <unordered_map>
#include <utility>
#include <vector>

#include "backtest/rules/calculus.hpp"
#include "backtest/signals/plan.hpp"

namespace headroom::backtest {

class SeriesGraph final : public Calculus {
 public:
  explicit SeriesGraph(int rows) : rows_(rows) {}

  Node column(Column column) override { return column_at(column_slot(column)); }
  Node constant(double value) override;
  Node sum(const std::vector<Weighted>& terms) override;
  Node combine(Operation operation, Node a, Node b) override;
  Node window(Window window, Node x, int length) override;
  Node filter(Node x, const std::vector<double>& weights) override;
  Node smooth(Node x, int length, double pace) override;
  Node lag(Node x, int bars) override;
  Node skip(Node x, int count) override { return starting_at(x, first_defined(x) + count); }
  Node from_zero(Node x) override { return splice(constant(0), x, first_defined(x)); }

  /// A smoothing that skips undefined values, before it is hidden for having seen too few.
  struct Running {
    Node state;
    Node count;
  };
  Running running_mean(Node x, int length, double pace);
  /// x, undefined where `count` is under `least`.
  Node once_counted(Node x, Node count, int least);
  /// Whether it may be undefined after its start.
  [[nodiscard]] bool has_gaps(Node x) const { return definitions_[view_of(x).definition].has_gaps; }

  Node column_at(int slot);
  Node starting_at(Node x, int row);
  /// `now`, plus `past` of the candle before each bar's, from bar `first` on.
  Node gather(Weighted now, int frame, SeriesGraph& candles, Node past, int first);
  Node splice(Node before, Node after, int row);
  /// value + band * max(|value|, |size|) + offset
  Node edge(Node value, Node size, double band, Weighted offset, bool fp32);

  /// kNever if it lies past the last row.
  [[nodiscard]] int first_defined(Node x) const { return view_of(x).first; }

  /// Gives the series memory in the tile, and returns its index there.
  int place(Node x) { return place_definition(view_of(x).definition); }

  /// Gives memory only to its two terms, if it is such a sum. Any other series becomes two halves of itself.
  Band place_terms(Node x);

  [[nodiscard]] std::size_t placed_count() const { return placed_.size(); }
  [[nodiscard]] std::size_t weight_count() const { return weights_.size(); }
  [[nodiscard]] int halo() const { return round_up(history_runs_, kRunAlignment); }

  /// Orders the placed series into stages. The caller sets the number of runs.
  [[nodiscard]] SeriesPlan schedule() const;

 private:
  /// A definition, and the first row on which it is defined.
  struct View {
    int definition;
    int first;
  };

  struct Definition {
    Series series;  ///< Its terms name definitions.
    bool has_gaps = false;
    int slot = -1;
  };

  struct Placed {
    Series series;
    int stage;
  };

  /// Both a hash and an equality.
  struct Identity {
    std::size_t operator()(const Series& series) const;
    bool operator()(const Series& a, const Series& b) const;
  };

  [[nodiscard]] View view_of(Node x) const { return views_[static_cast<std::size_t>(x)]; }
  [[nodiscard]] Series reading(Series series, const std::vector<Weighted>& terms) const;
  [[nodiscard]] int latest_start(const std::vector<Weighted>& terms) const;
  Node define(const Series& series, int first);
  [[nodiscard]] bool may_have_gaps(const Series& series) const;
  Node node_for(int definition, int first);
  int place_definition(int definition);
  void keep_history(int slot, int runs);

  int rows_;
  int history_runs_ = 0;
  std::vector<View> views_;
  std::unordered_map<std::int64_t, Node> known_views_;
  std::vector<Definition> definitions_;
  std::unordered_map<Series, int, Identity, Identity> known_definitions_;
  std::vector<Placed> placed_;
  std::vector<double> weights_;
  std::map<std::vector<double>, int> known_weights_;
  std::array<SeriesGraph*, kMostTimeframes> candles_{};
};

}  // namespace headroom::backtest
