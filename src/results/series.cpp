#include "results/series.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backtest/analysis/ranking.hpp"
#include "base/host_device.hpp"
#include "base/quartiles.hpp"
#include "headroom/error.hpp"

namespace headroom::results {
namespace {

constexpr std::size_t kStretches = 300;
constexpr std::size_t kMostCells = 50;
constexpr std::size_t kMostMapped = 4;

Json curve(std::span<const double> values, const auto& x_at, double factor = 1) {
  Json x = Json::array();
  Json y = Json::array();
  for (const std::size_t i : keep_extremes(values, kStretches)) {
    x.push_back(x_at(i));
    y.push_back(values[i] * factor);
  }
  return {{"x", x}, {"y", y}};
}

/// One past the last bar at whose close the trade is on.
std::size_t held_until(const Trade& trade) {
  return trade.exit_bar + (trade.exit == Trade::Exit::kOpen ? 1 : 0);
}

/// The symbols that were held longest.
Json holdings_json(const PricesView& prices, const Trace& trace) {
  constexpr std::size_t kMostSymbols = 50;
  struct Holding {
    std::size_t symbol = 0;
    std::size_t trades = 0;
    std::size_t bars = 0;
    double profit = 0;
    bool is_open = false;
  };
  std::vector<Holding> all(prices.symbols.size());
  for (const Trade& trade : trace.trades) {
    Holding& own = all[trade.symbol];
    own = {trade.symbol, own.trades + 1, own.bars + held_until(trade) - trade.entry_bar,
           own.profit + trade.profit, trade.exit == Trade::Exit::kOpen};
  }
  std::ranges::stable_sort(all, std::greater(), &Holding::bars);
  Json holdings = Json::array();
  for (const Holding& own : all) {
    if (own.trades == 0 || holdings.size() == kMostSymbols) continue;
    holdings.push_back(
        {{"symbol", prices.symbols[own.symbol]},
         {"trades", own.trades},
         {"exposure", static_cast<double>(own.bars) / static_cast<double>(trace.equity.size())},
         {"profit", own.profit},
         {"is_open", own.is_open}});
  }
  return holdings;
}

/// One parameter's values in ascending order, with neighbours merged until they fit.
class Side {
 public:
  Side(const Parameter& parameter, std::size_t stride, std::size_t most_cells)
      : name_(parameter.name), stride_(stride), cell_of_(parameter.values.size()) {
    std::vector<std::size_t> order(cell_of_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](std::size_t i) { return parameter.values[i]; });
    const std::size_t merged = ceil_div(order.size(), most_cells);
    for (std::size_t rank = 0; rank < order.size(); ++rank) {
      cell_of_[order[rank]] = rank / merged;
      if (rank % merged == 0) firsts_.push_back(parameter.values[order[rank]]);
    }
  }

  [[nodiscard]] std::size_t cell(std::size_t place) const {
    return cell_of_[place / stride_ % cell_of_.size()];
  }
  [[nodiscard]] const std::vector<double>& firsts() const { return firsts_; }
  [[nodiscard]] Json json() const {
    return {{"name", name_}, {"values", firsts_}, {"merged", firsts_.size() < cell_of_.size()}};
  }

 private:
  std::string name_;
  std::size_t stride_;
  std::vector<std::size_t> cell_of_;
  std::vector<double> firsts_;
};

struct Grid {
  const std::vector<Parameter>& parameters;
  std::span<const std::size_t> places;
  std::span<const double> values;
  bool lower_is_better;

  [[nodiscard]] Side side(std::size_t index, std::size_t most_cells) const {
    std::size_t stride = 1;
    for (std::size_t later = index + 1; later < parameters.size(); ++later)
      stride *= parameters[later].values.size();
    return {parameters[index], std::max<std::size_t>(stride, 1), most_cells};
  }

  /// A cell's best would make any noisy region look good.
  [[nodiscard]] std::vector<double> medians(std::size_t count, const auto& cell_of) const {
    std::vector<std::vector<double>> members(count);
    for (std::size_t row = 0; row < values.size(); ++row) {
      if (std::isfinite(values[row]))
        members[cell_of(places.empty() ? row : places[row])].push_back(values[row]);
    }
    std::vector<double> cells;
    for (std::vector<double>& own : members) cells.push_back(own.empty() ? NAN : median_of(std::move(own)));
    return cells;
  }

  [[nodiscard]] Json profile(std::size_t index) const {
    const Side x = side(index, parameters[index].values.size());
    Json json = curve(medians(x.firsts().size(), [&](std::size_t place) { return x.cell(place); }),
                      [&](std::size_t i) { return x.firsts()[i]; });
    json["name"] = parameters[index].name;
    return json;
  }

  [[nodiscard]] Json map(std::size_t across, std::size_t up) const {
    const Side x = side(across, kMostCells);
    const Side y = side(up, kMostCells);
    const std::size_t columns = x.firsts().size();
    const auto cell_of = [&](std::size_t place) { return y.cell(place) * columns + x.cell(place); };
    return {{"x", x.json()}, {"y", y.json()}, {"cells", medians(columns * y.firsts().size(), cell_of)}};
  }
};

}  // namespace

std::vector<std::size_t> keep_extremes(std::span<const double> values, std::size_t stretches) {
  std::vector<std::size_t> kept;
  if (values.size() <= 2 * stretches + 2) {
    kept.resize(values.size());
    std::iota(kept.begin(), kept.end(), 0);
    return kept;
  }
  kept = {0, values.size() - 1};
  for (std::size_t stretch = 0; stretch < stretches; ++stretch) {
    std::size_t lowest = values.size() * stretch / stretches;
    std::size_t highest = lowest;
    for (std::size_t i = lowest; i < values.size() * (stretch + 1) / stretches; ++i) {
      if (!std::isfinite(values[i])) continue;
      if (!std::isfinite(values[lowest]) || values[i] < values[lowest]) lowest = i;
      if (!std::isfinite(values[highest]) || values[i] > values[highest]) highest = i;
    }
    kept.insert(kept.end(), {lowest, highest});
  }
  std::ranges::sort(kept);
  kept.erase(std::unique(kept.begin(), kept.end()), kept.end());
  return kept;
}

Json equity_json(const PricesView& prices, const Trace& trace, std::size_t held_from) {
  const auto x_at = [&](std::size_t bar) {
    return prices.time.empty() ? static_cast<double>(bar - trace.first_bar)
                               : static_cast<double>(prices.time[bar]) / 1e9;
  };
  const std::size_t end = trace.first_bar + trace.equity.size();
  held_from = std::clamp(held_from, trace.first_bar, end);
  const auto held = prices.close.subspan(held_from, end - held_from);
  const auto in_trace = [&](std::size_t i) { return x_at(trace.first_bar + i); };
  std::vector<double> drawdown;
  double peak = 1;
  for (const double equity : trace.equity) drawdown.push_back(equity / (peak = std::max(peak, equity)) - 1);
  Json json{
      {"dated", !prices.time.empty()},
      {"equity", curve(trace.equity, in_trace)},
      {"drawdown", curve(drawdown, in_trace)},
      {"held",
       curve(held, [&](std::size_t i) { return x_at(held_from + i); }, held.empty() ? 1 : 1 / held[0])}};
  if (prices.symbols.empty()) return json;
  std::vector<double> counts(trace.equity.size());
  for (const Trade& trade : trace.trades) {
    for (std::size_t bar = trade.entry_bar; bar < std::min(end, held_until(trade)); ++bar)
      ++counts[bar - trace.first_bar];
  }
  json["symbols_held"] = curve(counts, in_trace);
  json["holdings"] = holdings_json(prices, trace);
  return json;
}

Json landscape_json(const std::vector<Parameter>& parameters, std::span<const std::size_t> places,
                    std::span<const double> values, std::string_view metric) {
  if (!places.empty() && places.size() != values.size())
    throw InputError("each row needs its place in the grid");
  const Grid grid{parameters, places, values, backtest::lower_is_better(metric)};
  std::vector<std::size_t> varying;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].values.size() > 1) varying.push_back(i);
  }
  Json json{{"metric", metric},
            {"lower_is_better", grid.lower_is_better},
            {"rows", values.size()},
            {"varying", varying.size()}};
  std::ranges::stable_sort(varying, std::greater(),
                           [&](std::size_t i) { return parameters[i].values.size(); });
  varying.resize(std::min(varying.size(), kMostMapped));
  if (varying.size() == 1) json["profile"] = grid.profile(varying[0]);
  for (std::size_t a = 0; a < varying.size(); ++a) {
    for (std::size_t b = a + 1; b < varying.size(); ++b)
      json["maps"].push_back(grid.map(varying[a], varying[b]));
  }
  return json;
}

}  // namespace headroom::results
