// Several symbols, and the ranking of any rows.
#include "headroom/each.hpp"

#include "backtest/cost.hpp"
#include "backtest/fixtures.hpp"
#include "headroom/message.hpp"
#include "support/errors.hpp"

namespace headroom::test {
namespace {

class EachSymbol : public testing::Test {
 protected:
  void sweep_all(const Spread& spread = {}) {
    const auto take = [&](std::size_t index, SweepResult result) {
      EXPECT_EQ(index, results_.size());
      results_.push_back(std::move(result));
    };
    sweep_each(views_of(symbols_), strategy_, grid_, options_, take, spread);
  }

  std::vector<SymbolPrices> symbols_{{"AA", ticking_prices(900, 1)}, {"BB", ticking_prices(500, 7)}};
  Strategy strategy_ = Strategy::named("hma-hma3");
  std::vector<Parameter> grid_{Parameter::parse("n=6:25")};
  SweepOptions options_{.fee = 0.0004, .device = Device::cpu(), .threads = 1};
  std::vector<SweepResult> results_;
};

TEST_F(EachSymbol, IsSweptAsItWouldBeAlone) {
  sweep_all();
  ASSERT_EQ(results_.size(), 2);
  for (std::size_t i = 0; i < 2; ++i) {
    const SweepResult alone = sweep(symbols_[i].prices, strategy_, grid_, options_);
    EXPECT_TRUE(same_rows(results_[i].rows, alone.rows));
    EXPECT_EQ(results_[i].ranking, alone.ranking);
  }
}

TEST_F(EachSymbol, OfManyIsSweptAsAloneAndRefusedInOrder) {
  for (int i = 0; i < 38; ++i) symbols_.push_back({std::to_string(i), ticking_prices(400 - 7 * i, i)});
  options_.threads = 2;
  sweep_all();
  ASSERT_EQ(results_.size(), 40);
  for (std::size_t i = 0; i < 40; ++i)
    EXPECT_TRUE(same_rows(results_[i].rows, sweep(symbols_[i].prices, strategy_, grid_, options_).rows));
  results_.clear();
  options_.start = "bar:262";
  EXPECT_ERROR(sweep_all(), OptionError, "20: --start bar:262 lies after the last bar");
  EXPECT_EQ(results_.size(), 22);
}

TEST_F(EachSymbol, IsWalkedForwardAsItWouldBeAlone) {
  std::vector<Metrics> found;
  walk_forward_each(views_of(symbols_), strategy_, grid_, {.count = 2}, options_,
                    [&](std::size_t /*index*/, const WalkForward& result) {
                      found.push_back(result.out_of_sample.metrics);
                    });
  std::vector<Metrics> alone;
  for (const auto& [symbol, prices] : symbols_)
    alone.push_back(walk_forward(prices, strategy_, grid_, {.count = 2}, options_).out_of_sample.metrics);
  EXPECT_TRUE(same_rows(found, alone));
}

TEST_F(EachSymbol, HasItsOwnPartOfTheProgress) {
  double last = 0;
  options_.progress = [&](double share) {
    EXPECT_NEAR(share, results_.empty() ? 0.25 : 0.75, 0.25);
    last = share;
    return true;
  };
  sweep_all();
  EXPECT_EQ(last, 1);
}

TEST_F(EachSymbol, IsNamedInItsErrors) {
  options_.start = "bar:700";
  EXPECT_ERROR(sweep_all(), OptionError, "BB: --start bar:700 lies after the last bar");
  symbols_[0].prices = {};
  EXPECT_ERROR(sweep_all(), InputError, "AA: the prices have no bars");
}

TEST_F(EachSymbol, CannotShareACheckpoint) {
  EXPECT_ERROR(sweep_all({.resume = "/missing/checkpoint"}), InputError, "one symbol");
}

TEST(SideBySideJobs, FitASmallCardAndFillALargeOne) {
  constexpr std::size_t kGiB = std::size_t{1} << 30U;
  EXPECT_EQ(backtest::side_by_side_jobs(5e7, 139 * kGiB), 16);
  EXPECT_EQ(backtest::side_by_side_jobs(5e7, 8 * kGiB), 2);
  EXPECT_EQ(backtest::side_by_side_jobs(1e5, 8 * kGiB), 16);
  EXPECT_EQ(backtest::side_by_side_jobs(1e11, 139 * kGiB), 1);
}

TEST(RankRows, PutsUndefinedAndThenIdleOrRareRowsLast) {
  const std::vector<Metrics> rows{{.trades = 0, .sharpe = 9},
                                  {.trades = 5, .max_drawdown = 0.4, .sharpe = NAN},
                                  {.trades = 1, .max_drawdown = 0.3, .sharpe = 3},
                                  {.trades = 5, .max_drawdown = 0.2, .sharpe = -1},
                                  {.trades = 5, .max_drawdown = 0.1, .sharpe = -1}};
  using Indices = std::vector<std::size_t>;
  EXPECT_EQ(rank(rows, {.rank_by = "sharpe"}), (Indices{2, 3, 4, 1, 0}));
  EXPECT_EQ(rank(rows, {.rank_by = "sharpe", .min_trades = 2}), (Indices{3, 4, 1, 0, 2}));
  EXPECT_EQ(rank(rows, {.rank_by = "max_drawdown", .top = 2}), (Indices{4, 3}));
  EXPECT_TRUE(rank({}).empty());
  EXPECT_ERROR(rank(rows, {.rank_by = "luck"}), InputError, "cannot rank by 'luck'");
}

}  // namespace
}  // namespace headroom::test
