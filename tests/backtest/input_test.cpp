// Mistakes in rules, parameters, prices and options.
#include <limits>
#include <map>

#include "backtest/fixtures.hpp"
#include "headroom/message.hpp"
#include "support/errors.hpp"
#include "support/property.hpp"

namespace headroom::test {
namespace {

using testing::ElementsAre;

SweepResult run(const std::string& rule, const std::vector<Parameter>& grid = {},
                const Prices& prices = bars_of({1, 2, 3}),
                const SweepOptions& options = {.device = Device::cpu(), .threads = 1}) {
  return sweep(prices, {.long_rule = rule}, grid, options);
}

TEST(SweepRules, AMistakeGetsACaretUnderItsPlace) {
  EXPECT_ERROR(run("hma(5) > hmx(9)"), InputError, "long rule: unknown indicator 'hmx'");
  EXPECT_ERROR(run("hma(5) > hmx(9)"), InputError, "\n  hma(5) > hmx(9)\n           ^");
  EXPECT_ERROR(run("hma(5 > 1"), InputError, "expected a comma or )\n  hma(5 > 1\n           ^");
  EXPECT_ERROR(run("hma(5) >"), InputError, "\n  hma(5) >\n          ^");
  EXPECT_ERROR(run("hma(k) > 1"), InputError,
               "'k' is neither a price nor a parameter with values\n  hma(k) > 1\n      ^");
}

TEST(SweepRules, EachKindOfMistakeIsNamed) {
  EXPECT_ERROR(run(""), InputError, "needs a strategy");
  for (const auto& [rule, cause] : std::map<std::string, std::string>{
           {"hma(5)", "expected a condition"},
           {"close > 1 and 2", "expected a condition"},
           {"(close > 1) + 1 > 0", "expected a value"},
           {"1 < close < 2", "join two comparisons with and"},
           {"close > 1 & close < 2", "as words"},
           {"close = 1", "write =="},
           {"hma > 1", "hma needs a length"},
           {"hma(close) > 1", "hma needs a length"},
           {"hma(3, 4) > 1", "write hma([source,] length)"},
           {"hma(close, close) > 1", "numbers and parameters"},
           {"alma(9, 0.5, 0) > 1", "must be positive"},
           {"atr(3) > 1", "no high column"},
           {"volume > 1", "no volume column"},
           {"close[-1] > 1", "a lag is a whole number"},
           {"close[0.5] > 1", "a lag is a whole number"},
           {"close / (2 - 2) > 1", "divides by zero"},
           {"close > sqrt(-1)", "this comes to"},
           {"min(close) > 1", "two values"},
           {"crosses_above(close)", "two values"},
           {"close@1x > 1", "expected a timeframe"},
           {"close@1.5h > 1", "90m"},
           {"(close > 1)@1h", "on each side"},
           {"(close > 1)[1]", "on each side"},
           {"close@36h > 1", "expected a timeframe"},
           {"close@1h.open > 1", "expected closed"},
           {"sma(close@1h, 2)@1d > 1", "inside another"},
           {"close@1m + close@2m + close@3m + close@4m > close@5m", "4 timeframes"}}) {
    EXPECT_ERROR(run(rule), InputError, cause) << rule;
  }
  EXPECT_ERROR(run("close@1h > 1", {}, {.close = {1}}), InputError, "needs prices with times");
  EXPECT_ERROR(sweep(bars_of({1}), {.long_rule = "close > 1", .exit_short = "close > 1"}, {}), InputError,
               "needs a short rule");
  EXPECT_ERROR(run(std::string(100000, '(')), InputError, "the limit is 2000");
  EXPECT_ERROR(run("hma(0) > 1"), InputError, "whole number from 1");
  EXPECT_ERROR(run("hma(n) > 1", {Parameter::parse("n=4,4.5")}), InputError, "not 4.5");
  EXPECT_ERROR(run("close > 1e999"), InputError, "finite number");
  EXPECT_ERROR(run(std::string(1000, '(')), InputError, "nested more than");
  EXPECT_ERROR(Strategy::named("hma"), InputError, "hma-hma3");
}

TEST(SweepRules, AnyTextRunsOrIsRefused) {
  expect_property([] {
    const auto token = rc::gen::element<std::string>("hma", "wma(", "(", ")", ",", "close", "2", "-", ">",
                                                     "=", " ", "\xff", ".", "[", "]", "@1d", " and ", "not ",
                                                     "/", "%", "macd", "crosses_above");
    std::string rule = "close>";
    for (int i = *rc::gen::inRange(0, 8); i > 0; --i) rule += *token;
    try {
      RC_ASSERT(run(rule).check.passed);
    } catch (const OptionError& error) {
      RC_ASSERT(rule.find("crosses") != std::string::npos);
    } catch (const InputError& error) {
      RC_ASSERT(std::string(error.what()).ends_with('^'));
    }
  });
}

TEST(SweepParameters, ListsAndRangesIncludeTheirStop) {
  EXPECT_THAT(Parameter::parse("n=6,8, 11").values, ElementsAre(6, 8, 11));
  EXPECT_THAT(Parameter::parse("n=6:8,20:31:5").values, ElementsAre(6, 7, 8, 20, 25, 30));
  EXPECT_THAT(Parameter::parse("n=3:1:-1").values, ElementsAre(3, 2, 1));
  EXPECT_THAT(Parameter::parse("x=1%:3%:1%").values, ElementsAre(0.01, 0.02, 0.03));
  EXPECT_THAT(Parameter::parse("x=0.1:0.3:0.1").values, ElementsAre(0.1, 0.2, 0.3));
}

TEST(SweepParameters, BadTextIsRefused) {
  EXPECT_ERROR(Parameter::parse("n"), InputError, "write NAME=");
  EXPECT_ERROR(Parameter::parse("n=6,,8"), InputError, "'' is not a number");
  EXPECT_ERROR(Parameter::parse("n=nan"), InputError, "'nan' is not a number");
  EXPECT_ERROR(Parameter::parse("n=9:6"), InputError, "empty");
  EXPECT_ERROR(Parameter::parse("n=1:9:0"), InputError, "the step is 0");
  EXPECT_ERROR(Parameter::parse("n=1:2:3:4"), InputError, "start:stop:step");
  EXPECT_ERROR(Parameter::parse("n=1:1e18"), InputError, "more than");
}

TEST(SweepParameters, BadGridsAreRefused) {
  const Parameter n = Parameter::parse("n=1:20000");
  EXPECT_ERROR(run("close > 1", {n}), InputError, "no rule uses parameter n");
  EXPECT_ERROR(run("close > n", {n, n}), InputError, "given twice");
  EXPECT_ERROR(run("close > n", {{.name = "n"}}), InputError, "no values");
  EXPECT_ERROR(run("close > n", {{.name = "n", .values = {std::nan("")}}}), InputError, "nan");
  EXPECT_ERROR(run("close > 1", {Parameter::parse("a,b=1")}), InputError, "cannot name");
  EXPECT_ERROR(run("close > trades", {Parameter::parse("trades=1")}), InputError, "names a column");
  EXPECT_ERROR(run("n > m", {n, Parameter::parse("m=1:20000")}), InputError, "the limit is");
}

TEST(SweepParameters, TheLastVariesFastest) {
  const SweepResult result =
      run("wma(n) > level", {Parameter::parse("n=1,2"), Parameter::parse("level=0,1,2")});
  EXPECT_THAT(result.combination(4), ElementsAre(2, 1));
  EXPECT_EQ(result.rows[2].exposure, 1.0 / 3);
  EXPECT_ERROR(result.combination(6), InputError, "no row 6");
}

TEST(SweepParameters, WhereDropsTheCombinationsForWhichItIsUndefined) {
  for (const char* where : {"sqrt(n - 1) >= 0", "not sqrt(n - 1) < 0", "1 / n > 0", "1 / n > 0 and n < 5"}) {
    const SweepResult result = run("close > n", {Parameter::parse("n=0:2")}, bars_of({1}), {.where = where});
    EXPECT_THAT(result.places, ElementsAre(1, 2)) << where;
  }
  for (const char* guarded : {"n == 0 or 2 / n > 1", "2 / n > 1 or n == 0", "not (2 / n <= 1 and n > 0)"}) {
    const SweepResult result =
        run("close > n", {Parameter::parse("n=0:2")}, bars_of({1}), {.where = guarded});
    EXPECT_THAT(result.places, ElementsAre(0, 1)) << guarded;
  }
}

TEST(SweepPrices, BadColumnsAreRefused) {
  const auto with = [](const Prices& prices) { return run("close > 1", {}, prices); };
  EXPECT_ERROR(with({}), InputError, "no bars");
  EXPECT_ERROR(with({.close = {1, std::nan("")}}), InputError, "close[1] is nan");
  EXPECT_ERROR(with({.close = {0}}), InputError, "close[0] is 0");
  EXPECT_ERROR(with({.open = {std::numeric_limits<double>::infinity()}, .close = {1}}), InputError,
               "open[0] is inf");
  EXPECT_ERROR(with({.open = {1}, .close = {1, 2}}), InputError, "2 closes but 1 values of open");
  EXPECT_ERROR(with({.time = {5, 5}, .close = {1, 2}}), InputError, "time[1] is not later");
}

TEST(SweepTerms, BadOnesAreRefused) {
  const auto with = [](const char* stop_loss, const std::vector<Parameter>& grid = {}) {
    return sweep(bars_of({1}), {.long_rule = "close > 1", .stop_loss = stop_loss}, grid);
  };
  for (const char* bars : {"0", "1.5", "1e9"})
    EXPECT_ERROR(sweep(bars_of({1}), {.long_rule = "close > 1", .max_bars = bars}, {}), InputError,
                 "whole number from 1");
  EXPECT_ERROR(with("2"), InputError, "stop_loss is 200%");
  EXPECT_ERROR(with("-1%"), InputError, "at least 0");
  EXPECT_ERROR(with("1%:5%"), InputError, "needs a step");
  EXPECT_ERROR(with("s"), InputError, "'s' is neither");
  EXPECT_ERROR(with("s", {Parameter::parse("s=1:3")}), InputError, "stop_loss is 100%");
  EXPECT_ERROR(with("1%,2%", {Parameter::parse("stop_loss=3%")}), InputError, "given twice");
}

TEST(SweepOptions, BadOnesAreRefused) {
  const auto with = [](const SweepOptions& options) { return run("close > 1", {}, bars_of({1}), options); };
  EXPECT_ERROR(with({.fee = -0.5}), InputError, "the fee is -50%");
  EXPECT_ERROR(with({.fee = std::nan("")}), InputError, "the fee is");
  EXPECT_ERROR(with({.fill = Fill::kNextOpen}), InputError, "needs opens");
  EXPECT_ERROR(with({.rank_by = "luck"}), InputError, "sharpe");
  EXPECT_ERROR(with({.where = "close > 1"}), InputError, "only parameters and numbers");
  EXPECT_ERROR(with({.where = "1 > 2"}), InputError, "none of the 1 combinations");
  EXPECT_ERROR(with({.tz = "Mars/Olympus"}), InputError, "unknown time zone");
  EXPECT_ERROR(with({.session_start = "25:00"}), InputError, "time of day");
  EXPECT_ERROR(with({.gate = {.pnl_bps = std::nan("")}}), InputError, "a tolerance");
  EXPECT_ERROR(with({.top = 0}), InputError, "at least one");
  EXPECT_ERROR(with({.start = "June"}), InputError, "--start June is neither a time");
  EXPECT_ERROR(with({.start = "1971"}), InputError, "after the last bar");
  EXPECT_ERROR(run("close > 1", {}, bars_of({1, 2}), {.start = "bar:1", .end = "bar:0"}), InputError,
               "after the end");
  EXPECT_ERROR(with({.end = "1969"}), InputError, "before the first bar");
  EXPECT_ERROR(with({.periods_per_year = -1}), InputError, "a positive number");
  EXPECT_ERROR(with({.min_trades = -1}), InputError, "0 or more");
  EXPECT_ERROR(run("sma(9) > 1", {}, bars_of({1}), {.start = "warm"}), InputError, "leaves no bar");
  EXPECT_ERROR(run("close > 1", {}, {.close = {1}}, {.end = "2020"}), InputError, "needs prices with times");
}

}  // namespace
}  // namespace headroom::test
