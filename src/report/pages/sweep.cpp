#include <algorithm>
#include <cmath>

#include "report/charts/bars.hpp"
#include "report/charts/heatmap.hpp"
#include "report/charts/plot.hpp"
#include "report/pages/pages.hpp"
#include "results/series.hpp"

namespace headroom::report {
namespace {

using results::kChartedSymbols;

constexpr std::size_t kMostBarGroups = 30;
constexpr std::size_t kRankedRows = 10;

Unit unit_of(const std::string& metric) {
  for (const char* share : {"total_return", "max_drawdown", "win_rate", "exposure", "cagr"}) {
    if (metric == share || metric == std::string("plateau(") + share + ')') return Unit::kShare;
  }
  return Unit::kNumber;
}

std::string show_metric(const Field& row, const std::string& metric) {
  return metric == "trades" ? row[metric].text() : show(row[metric].number(), unit_of(metric));
}

bool is_metric(const std::string& name) {
  return name == "plateau" || std::ranges::count(Metrics::kNames, name) > 0;
}

/// "n=20, m=50"
std::string parameters_of(const Field& row) {
  std::string text;
  for (const auto& [name, value] : row.members()) {
    if (!is_metric(name)) text += (text.empty() ? "" : ", ") + name + '=' + value.text();
  }
  return text;
}

std::vector<Point> points_of(const Field& curve) { return zip(curve["x"].numbers(), curve["y"].numbers()); }

void draw_metrics(Page& page, const Field& metrics, const Field& held) {
  for (const auto& [label, name] : {std::pair("Total return", "total_return"),
                                    {"Max drawdown", "max_drawdown"},
                                    {"Sharpe ratio", "sharpe"}}) {
    page.tile(label, show_metric(metrics, name), phrase("buy and hold: ", show_metric(held, name)));
  }
  page.tile("Trades", metrics["trades"].text(), phrase("", show_metric(metrics, "win_rate"), " won"));
}

void draw_equity(Page& page, const Field& series, const std::string& title, const std::string& label) {
  if (!series["equity"]) return;
  std::vector<double> values = series["equity"]["y"].numbers();
  for (const double value : series["held"]["y"].numbers()) values.push_back(value);
  const bool is_wide = std::ranges::all_of(values, [](double value) { return value > 0; }) &&
                       !values.empty() && std::ranges::max(values) > 10 * std::ranges::min(values);
  const bool dated = series["dated"].is(true);
  const Axis time{.label = dated ? "UTC" : "bar",
                  .unit = dated ? Unit::kDate : Unit::kNumber,
                  .whole = true,
                  .tight = true};
  const Plot plot{
      .title = title,
      .x = time,
      .y = {.label = is_wide ? "equity, from 1 (log scale)" : "equity, from 1", .logarithmic = is_wide},
      .series = {{{"buy and hold, before costs", Colour::kGrey}, points_of(series["held"])},
                 {{label}, points_of(series["equity"])}},
      .levels = {{1, ""}}};
  page.chart(plot.svg(), "At each close. A long series is thinned, keeping its highs and lows.");
  if (!series["drawdown"]) return;
  const Plot falls{.title = "Drawdown",
                   .x = time,
                   .y = {.label = "below the peak", .unit = Unit::kShare},
                   .series = {{{}, points_of(series["drawdown"])}}};
  page.chart(falls.svg(), "How far equity stands below its highest close so far.");
  if (!series["symbols_held"]) return;
  const Plot held{.title = "Symbols held",
                  .x = time,
                  .y = {.label = "symbols", .whole = true},
                  .series = {{{}, points_of(series["symbols_held"])}},
                  .levels = {{0, ""}}};
  page.chart(held.svg(), "At each close.");
}

void draw_trades(Page& page, const Field& series) {
  Rows holdings{{"symbol", "trades", "share of the time", "summed profit", "held at the end"}};
  for (const Field& own : series["holdings"].items()) {
    holdings.push_back({own["symbol"].text(), own["trades"].text(),
                        show(own["exposure"].number(), Unit::kShare),
                        show(own["profit"].number(), Unit::kShare), own["is_open"].is(true) ? "yes" : ""});
  }
  if (holdings.size() > 1) page.table("The symbols held longest", holdings);
  const std::vector<Field> trades = series["trades"].items();
  if (trades.empty()) return;
  Rows rows(1);
  for (const auto& [name, value] : trades[0].members()) rows[0].push_back(name);
  for (const Field& trade : trades) {
    rows.emplace_back();
    for (const std::string& name : rows[0]) {
      const bool is_share = name == "profit" || name == "size";
      rows.back().push_back(is_share                  ? show(trade[name].number(), Unit::kShare)
                            : name.ends_with("price") ? show(trade[name].number(), Unit::kNumber, 6)
                                                      : trade[name].text());
    }
  }
  const bool is_partial = series["trade_count"].number() > static_cast<double>(trades.size());
  page.table(is_partial ? "The last " + std::to_string(trades.size()) + " of " +
                              series["trade_count"].text() + " trades"
                        : "Trades",
             rows);
}

void draw_landscape(Page& page, const Field& result) {
  const Field series = result["series"];
  const std::string metric = series["metric"].text();
  const bool is_partial = series["rows"].number() < result["combinations"].number();
  const std::string kept =
      is_partial ? " Only the " + series["rows"].text() + " rows that were kept are drawn." : "";
  if (const Field profile = series["profile"]) {
    const Plot plot{
        .title = metric + " by " + profile["name"].text(),
        .x = {.label = profile["name"].text()},
        .y = {.label = metric, .unit = unit_of(metric)},
        .series = {{{.mark = is_partial ? Mark::kDots : Mark::kLineAndDots}, points_of(profile)}}};
    page.chart(plot.svg(), "A lone peak is more likely luck than a broad hill is." + kept);
  }
  for (const Field& map : series["maps"].items()) {
    const Heatmap heatmap{
        .title = metric + " by " + map["x"]["name"].text() + " and " + map["y"]["name"].text(),
        .x = {map["x"]["name"].text(), map["x"]["values"].numbers()},
        .y = {map["y"]["name"].text(), map["y"]["values"].numbers()},
        .cells = map["cells"].numbers(),
        .metric = metric,
        .unit = unit_of(metric),
        .lower_is_better = series["lower_is_better"].is(true)};
    std::string caption = "The ring marks the best cell. A blank cell has no value.";
    if (map["x"]["merged"].is(true) || map["y"]["merged"].is(true))
      caption += " Neighbouring values share a cell, which shows their median.";
    if (series["varying"].number() > 2) caption += " Each cell is the median over the other parameters.";
    page.chart(heatmap.svg(), caption + kept);
  }
}

void draw_ranking(Page& page, const Field& result) {
  Rows rows(1);
  for (const auto& [name, value] : result["best"].members()) rows[0].push_back(name);
  for (const Field& row : result["top"].items()) {
    if (rows.size() > kRankedRows) break;
    rows.emplace_back();
    for (const std::string& name : rows[0])
      rows.back().push_back(is_metric(name) ? show_metric(row, name) : row[name].text());
  }
  page.table("Best by " + result["rank_by"].text(), rows);
}

void draw_shuffles(Page& page, const Field& result) {
  std::vector<double> bests = result["shuffled_bests"].numbers();
  std::erase_if(bests, [](double best) { return !std::isfinite(best); });
  if (bests.empty()) return;
  std::ranges::sort(bests);
  Series shuffled{{"shuffled histories", Colour::kGrey, Mark::kDots}};
  constexpr std::size_t kMostDots = 500;
  const std::size_t stride = 1 + bests.size() / kMostDots;
  for (std::size_t rank = (bests.size() - 1) % stride; rank < bests.size(); rank += stride)
    shuffled.points.push_back(
        {bests[rank], static_cast<double>(rank + 1) / static_cast<double>(bests.size())});
  const double real = result["best_value"].number();
  const auto rank = static_cast<double>(std::ranges::upper_bound(bests, real) - bests.begin());
  const std::string metric = result["rank_by"].text();
  const Plot plot{.title = "The best " + metric + " by luck",
                  .x = {.label = metric, .unit = unit_of(metric)},
                  .y = {.label = "share of histories up to it", .unit = Unit::kShare},
                  .series = {shuffled,
                             {{.label = "the real one", .mark = Mark::kDots},
                              {{real, rank / static_cast<double>(bests.size())}}}},
                  .uprights = {{real, ""}}};
  page.chart(plot.svg(), "Each grey dot is the winner of the same search on the same bars in another order.");
}

void draw_in_sample(Page& page, const Field& result) {
  const std::string winner = parameters_of(result["best"]);
  page.verdict(phrase("Best by " + result["rank_by"].text() + ": ", winner,
                      ". It was chosen on these same prices, so expect less of it on new ones."));
  draw_metrics(page, result["best"], result["buy_and_hold"]);
  page.tile("Deflated Sharpe", show(result["deflated_sharpe"].number(), Unit::kShare, 2),
            "chance that it beats luck");
  if (result["p_value"])
    page.tile("p-value", show(result["p_value"].number(), Unit::kNumber, 2), "against shuffled histories");
  if (result["pbo"])
    page.tile("Overfitting", show(result["pbo"].number(), Unit::kShare, 2),
              "chance of ranking below the median");
  draw_shuffles(page, result);
  draw_equity(page, result["series"], "The winner's equity", winner.empty() ? "the rule" : winner);
  draw_landscape(page, result);
  draw_ranking(page, result);
}

void draw_walk_forward(Page& page, const Field& result) {
  page.verdict("Out of sample: each window trades the winner of the training window before it.");
  draw_metrics(page, result["out_of_sample"], result["buy_and_hold"]);
  draw_equity(page, result["series"], "Equity out of sample", "each window's winner");
  Series returns{{.mark = Mark::kDots}};
  Rows rows{{"window", "test from", "to", "test return", "winner", "its training return"}};
  for (const Field& fold : result["folds"].items()) {
    returns.points.push_back({static_cast<double>(rows.size()), fold["test_return"].number()});
    rows.push_back({std::to_string(rows.size()), fold["test_start"].text(), fold["test_end"].text(),
                    show(fold["test_return"].number(), Unit::kShare), parameters_of(fold["best"]),
                    show_metric(fold["best"], "total_return")});
  }
  const Plot plot{.title = "Return in each test window",
                  .x = {.label = "window", .whole = true},
                  .y = {.label = "test return", .unit = Unit::kShare},
                  .series = {returns},
                  .levels = {{0, ""}}};
  page.chart(plot.svg(), "A rule that works should not owe it all to one window.");
  page.table("Windows", rows);
}

void draw_one(Page& page, const Field& result) {
  if (result["check"]["passed"].is(false)) {
    page.warning("No winner is shown, as the check failed" +
                 phrase(": ", result["series"]["failure"].text()) + '.');
    return;
  }
  page.verdict(result["verdict"].text());
  page.warning(result["edge"].text());
  page.note(phrase("instrument: ", result["series"]["instrument"].text()));
  for (const auto& [name, rule] : result["series"]["rules"].members())
    page.note(phrase(name + ": ", rule.text()));
  page.note(phrase("", result["combinations"].text(),
                   result["combinations"].number() == 1 ? " combination" : " combinations") +
            phrase(" on ", result["bars"].text(), " bars") +
            phrase(" in ", show(result["seconds"].number(), Unit::kSeconds)) +
            phrase(", fee ", show(result["fee"].number(), Unit::kShare), " a side") +
            phrase(", fill ", result["fill"].text()));
  for (const Field& note : result["notes"].items()) page.warning(note.text());
  result["folds"] ? draw_walk_forward(page, result) : draw_in_sample(page, result);
  draw_trades(page, result["series"]);
}

void draw_symbols(Page& page, const std::vector<Field>& symbols) {
  Bars bars{.title = "Total return by symbol",
            .axis = {.label = "total return", .unit = Unit::kShare},
            .keys = {{symbols[0]["folds"] ? "out of sample" : "winner", Colour::kBlue, Mark::kBlock},
                     {"buy and hold", Colour::kGrey, Mark::kBlock}}};
  Rows rows{{"symbol", "check", "winner", "total return", "max drawdown", "buy and hold"}};
  for (const Field& symbol : symbols) {
    if (symbol["check"]["passed"].is(false)) {
      rows.push_back({symbol["symbol"].text(), "FAILED", "", "", "", ""});
      continue;
    }
    const Field earned = symbol[symbol["folds"] ? "out_of_sample" : "best"];
    const Field held = symbol["buy_and_hold"];
    rows.push_back({symbol["symbol"].text(), symbol["check"]["rows"].number() == 0 ? "off" : "passed",
                    parameters_of(symbol["best"]), show_metric(earned, "total_return"),
                    show_metric(earned, "max_drawdown"), show_metric(held, "total_return")});
    if (bars.groups.size() == kMostBarGroups) continue;
    bars.groups.push_back(
        {symbol["symbol"].text(),
         {{earned["total_return"].number()}, {held["total_return"].number(), Colour::kGrey}}});
  }
  page.chart(bars.svg(), symbols.size() > kMostBarGroups
                             ? "The first " + std::to_string(kMostBarGroups) + " symbols."
                             : "Each symbol was swept on its own.");
  page.table("Symbols", rows);
  for (std::size_t i = 0; i < std::min(symbols.size(), kChartedSymbols); ++i) {
    page.section(symbols[i]["symbol"].text());
    draw_one(page, symbols[i]);
  }
  if (symbols.size() > kChartedSymbols)
    page.note("Only the first " + std::to_string(kChartedSymbols) + " symbols have charts of their own.");
}

}  // namespace

void draw_sweep(Page& page, const Field& result) {
  const std::vector<Field> symbols = result["symbols"].items();
  symbols.empty() ? draw_one(page, result) : draw_symbols(page, symbols);
}

void draw_trace(Page& page, const Field& result) {
  page.note(phrase("instrument: ", result["series"]["instrument"].text()));
  draw_metrics(page, result["metrics"], {});
  draw_equity(page, result["series"], "Equity", "the rule");
  draw_trades(page, result["series"]);
}

}  // namespace headroom::report
