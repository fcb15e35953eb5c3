#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "support/command.hpp"
#include "support/scratch.hpp"

namespace headroom::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class SweepCommand : public testing::Test {
 protected:
  Outcome sweep(std::vector<std::string> arguments, const std::vector<std::string>& environment = {}) const {
    arguments.insert(arguments.begin(), {"sweep", prices});
    return run_headroom(arguments, environment);
  }

  void expect_refusal(const std::vector<std::string>& arguments, const std::string& cause) const {
    const Outcome outcome = sweep(arguments);
    EXPECT_EQ(outcome.exit_code, 2) << cause;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_EQ(outcome.out, "");
  }

  Scratch scratch;
  std::string prices =
      scratch.file("prices.csv", "date,close\n2024-01-01,8\n2024-01-02,16\n2024-01-03,32\n2024-01-04,8\n");
};

TEST_F(SweepCommand, ReadsColumnsAndOtherSeriesAndSizesItsTrades) {
  prices = scratch.file("own.csv", "date,close,Weight\n2024-01-01,8,\n2024-01-02,16,0.25\n2024-01-03,32,1\n");
  const std::string other = scratch.file("spy.csv", "date,close\n2024-01-01,1\n2024-01-02,3\n");
  const std::vector<std::string> flags{"--with",        "spy=" + other, "--long",
                                       "spy.close > 2", "--size",       "weight"};
  const auto with = [&](std::vector<std::string> more) {
    more.insert(more.begin(), flags.begin(), flags.end());
    return more;
  };
  const Outcome outcome = sweep(with({"--fee", "-1%,0", "--pick", "fee=0", "--trades", "-"}));
  EXPECT_THAT(outcome.out,
              HasSubstr("pnl_pct,size\nlong,2024-01-02T00:00:00,16,2024-01-03T00:00:00,32,open,100,0.25\n"))
      << outcome.err;
  expect_refusal(with({"-o", other}), "spy.csv");
  const std::string page = scratch.file("spy.html", "date,close\n2024-01-01,1\n2024-01-02,3\n");
  expect_refusal({"--with", "spy=" + page, "--long", "spy.close > 2", "--report", page}, "would replace");
  expect_refusal({"--with", other, "--long", "close > 0"}, "--with is NAME=FILE");
}

TEST_F(SweepCommand, PoolsAndRotatesSeveralFiles) {
  const std::string other = scratch.file("late.csv", "date,close\n2024-01-03,10\n2024-01-04,20\n");
  const auto best = [&](const std::vector<std::string>& flags) {
    return nlohmann::json::parse(sweep(flags).out)["best"]["total_return"].get<double>();
  };
  EXPECT_DOUBLE_EQ(best({other, "--pool", "--long", "close > 0", "--json"}), 2 * 1.5 * 1.125 - 1);
  EXPECT_DOUBLE_EQ(best({other, "--score", "1 / close", "--hold", "1", "--rebalance", "1d", "--json"}), 7);
}

TEST_F(SweepCommand, JsonHasTheDocumentedFields) {
  const std::string later = scratch.file("later.csv.gz", "date,close\n2024-01-05,7\n");
  const Outcome outcome =
      sweep({later, "--long", "close > x", "--param", "x=10,99", "--fee", "0.045%", "--json"});
  ASSERT_EQ(outcome.exit_code, 0) << outcome.err;
  const auto json = nlohmann::json::parse(outcome.out);
  EXPECT_EQ(json["device"], "cpu");
  EXPECT_EQ(json["check"]["passed"], true);
  EXPECT_EQ(json["bars"], 5);
  EXPECT_EQ(json["first_time"], "2024-01-01T00:00:00Z");
  EXPECT_EQ(json["last_time"], "2024-01-05T00:00:00Z");
  EXPECT_EQ(json["first_close"], 8);
  EXPECT_EQ(json["last_close"], 7);
  EXPECT_EQ(json["fee"], 0.00045);
  EXPECT_EQ(json["combinations"], 2);
  EXPECT_EQ(json["total_trades"], 1);
  EXPECT_EQ(json["best"]["x"], 10);
  EXPECT_TRUE(json["top"][1]["sharpe"].is_null());
  EXPECT_EQ(json["periods_per_year"], 252);
  EXPECT_EQ(json["exits"], "a long position ends when its rule is no longer true");
  EXPECT_THAT(outcome.err, HasSubstr("1 of 2 combinations never took a position"));
}

TEST_F(SweepCommand, TheTextSaysWhatWasAssumedAndChecked) {
  const Outcome outcome = sweep({"--strategy", "hma-hma3", "--param", "n=2:3", "--rank-by", "sharpe"});
  EXPECT_THAT(outcome.out, testing::AllOf(HasSubstr("fill close"), HasSubstr("no fee"),
                                          HasSubstr("passed: 2 of 2"), HasSubstr("Best by sharpe")));
  EXPECT_THAT(sweep({"--long", "close > 1", "--check", "off"}).out, Not(HasSubstr("passed")));
  EXPECT_THAT(sweep({"--long", "close > 1", "--fee", "0.045"}).err, HasSubstr("4.5% a side"));
  EXPECT_THAT(sweep({"--long", "close > 1", "--slippage", "0.05", "--take-profit", "5"}).err,
              testing::AllOf(HasSubstr("0.05 is 5%"), HasSubstr("5 is 500%")));
  EXPECT_THAT(sweep({"--long", "close > 1", "--slippage", "5%", "--take-profit", "0.05"}).err,
              Not(HasSubstr("sign")));
  EXPECT_THAT(sweep({"--long", "close > sma(3)", "--walk-forward", "2:2"}).err,
              HasSubstr("in 1 of 1 training windows"));
}

TEST_F(SweepCommand, TheResultsFileHasARowACombination) {
  const auto results = scratch.path("results.csv");
  ASSERT_EQ(sweep({"--long", "wma(n) > x", "--param", "n=1", "x=10,99.5", "-o", results}).exit_code, 0);
  EXPECT_THAT(
      contents_of(results),
      testing::MatchesRegex("n,x,trades,pnl_sum_pct,total_return,max_drawdown,sharpe,sortino,win_rate,"
                            "profit_factor,exposure,open_pnl_pct,cagr,calmar\n1,10,1,-50,-0.5,0.75,[^,]+,[^,]"
                            "+,0,0,0.5,0,-1,-1.333[0-9]*\n"
                            "1,99.5,0,0,0,0,,,,,0,0,0,\n"));
}

TEST_F(SweepCommand, TopKeepsOnlyTheBestOfThePrunedGrid) {
  const auto results = scratch.path("results.csv");
  const Outcome outcome = sweep({"--long", "close > x", "--param", "x=1,10,20,99", "--where", "x < 50",
                                 "--stop-loss", "0,50%", "--top", "1", "-o", results, "--json"});
  ASSERT_EQ(outcome.exit_code, 0) << outcome.err;
  const auto json = nlohmann::json::parse(outcome.out);
  EXPECT_EQ(json["combinations"], 6);
  EXPECT_EQ(json["buy_and_hold"]["total_return"], 0);
  EXPECT_TRUE(json["deflated_sharpe"].is_null());  // Nothing is left of the winner beside buy and hold.
  EXPECT_THAT(contents_of(results), testing::MatchesRegex("x,stop_loss,trades,[^\n]+\n1,0,0,[^\n]+\n"));
}

TEST_F(SweepCommand, ExportsOneCombination) {
  const auto trades = scratch.path("trades.csv");
  const auto equity = scratch.path("equity.csv");
  ASSERT_EQ(sweep({"--long", "close > x", "--param", "x=1,10", "--pick", "x=10", "--trades", trades,
                   "--equity", equity})
                .exit_code,
            0);
  EXPECT_EQ(contents_of(trades),
            "side,entry_time,entry_price,exit_time,exit_price,exit,pnl_pct\nlong,2024-01-02T00:00:00,16,"
            "2024-01-04T00:00:00,8,rule,-50\n");
  EXPECT_THAT(contents_of(equity),
              testing::AllOf(HasSubstr("time,position,equity\n2024-01-01T00:00:00,0,1\n"),
                             HasSubstr("03T00:00:00,1,2\n")));
}

TEST_F(SweepCommand, TradesASpanForAFixedTimeInTheFilesOwnClock) {
  prices = scratch.file("berlin.csv",
                        "time,close\n2024-03-29 09:00+01:00,1\n2024-03-30 09:00+01:00,2\n"
                        "2024-03-31 09:00+02:00,3\n2024-04-01 09:00+02:00,4\n2024-04-02 09:00+02:00,5\n");
  const auto trades = scratch.path("trades.csv");
  const Outcome outcome = sweep({"--long", "close > close[1]", "--max-bars", "1", "--start", "2024-03-30",
                                 "--end", "2024-04-01", "--periods-per-year", "100", "--trades", trades});
  EXPECT_THAT(outcome.out, testing::AllOf(HasSubstr("3 bars from"), HasSubstr("100 returns a year"),
                                          HasSubstr("when its bars are up")));
  EXPECT_THAT(contents_of(trades),
              HasSubstr("\nlong,2024-03-30T09:00:00+01:00,2,2024-03-31T09:00:00+02:00,3,max-bars,50\n"));
}

TEST_F(SweepCommand, EachFileIsASymbolWhoseNameStaysText) {
  const std::string other = scratch.file("=1+1,\"x\".csv.gz", "date,close\n2024-01-01,7\n2024-01-02,14\n");
  const auto results = scratch.path("results.csv");
  const Outcome outcome = sweep({other, "--each", "--long", "close > 1", "-o", results, "--json"});
  ASSERT_EQ(outcome.exit_code, 0) << outcome.err;
  EXPECT_EQ(nlohmann::json::parse(outcome.out)["symbols"][1]["best"]["total_return"], 1);
  EXPECT_THAT(contents_of(results), testing::AllOf(HasSubstr("symbol,trades"), HasSubstr("\nprices,0"),
                                                   HasSubstr("\n\"'=1+1,\"\"x\"\"\",0")));
}

TEST_F(SweepCommand, WalksForward) {
  const auto folds = scratch.path("folds.csv");
  const Outcome outcome = sweep({"--long", "close > x", "--param", "x=1,99", "--walk-forward", "2d:1d",
                                 "--expanding", "-o", folds, "--json"});
  ASSERT_EQ(outcome.exit_code, 0) << outcome.err;
  const auto json = nlohmann::json::parse(outcome.out);
  EXPECT_EQ(json["folds"].size(), 2);
  EXPECT_EQ(json["out_of_sample"]["total_return"], -0.75);
  EXPECT_THAT(contents_of(folds),
              HasSubstr("2024-01-01T00:00:00,2024-01-04T00:00:00,2024-01-04T00:00:00,-0.75,1,"));
}

TEST_F(SweepCommand, AFailedGateExitsWith1AndWritesNothing) {
  prices = scratch.file("volumes.csv", "date,close,volume\n2024-01-01,1,1000000001\n2024-01-02,2,1\n");
  const Outcome outcome =
      sweep({"--long", "volume > 1e9", "--precision", "fp32", "-o", scratch.path("out.csv")});
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_THAT(outcome.err, HasSubstr("the gate allows 0.1%"));
  EXPECT_FALSE(std::filesystem::exists(scratch.path("out.csv")));
}

TEST_F(SweepCommand, FilesMayFollowTheParameters) {
  EXPECT_EQ(run_headroom({"sweep", "--long", "close > x", "--param", "x=1", prices}).exit_code, 0);
  EXPECT_THAT(run_headroom({"sweep", "--long", "close > 1", "--walk-forward", prices}).err,
              HasSubstr("too few for 5"));
  const Outcome without = run_headroom({"sweep", "--long", "close > x", "--param", "x=1"});
  EXPECT_EQ(without.exit_code, 2);
  EXPECT_THAT(without.err, HasSubstr("file of prices"));
}

TEST_F(SweepCommand, BadArgumentsExitWith2AndNameTheCause) {
  expect_refusal({}, "needs a strategy");
  expect_refusal({"--strategy", "luck"}, "unknown strategy 'luck'");
  expect_refusal({"--strategy", "hma-hma3"}, "needs values for n");
  expect_refusal({"--strategy", "hma-hma3", "--long", "close > 1"}, "excludes");
  expect_refusal({"--long", "close > 1", "--fee", "cheap"}, "not 'cheap'");
  expect_refusal({"--long", "close > 1", "--fill", "next-open"}, "needs opens");
  expect_refusal({"--long", "close > 1", "--check", "some"}, "--check");
  expect_refusal({"--long", "close > 1", "--pick", "n=1"}, "needs --trades");
  expect_refusal({"--long", "close > 1", "--walk-forward", "2d:5"}, "both in bars");
  expect_refusal({"--long", "close > 1", "--walk-forward"}, "too few for 5");
  expect_refusal({"--long", "close > 1", "-o", scratch.path("a"), "--equity", scratch.path("a")},
                 "two tables");
  expect_refusal({"--long", "close > 1", "-o", scratch.path("results.parquet")}, "plain CSV");
  expect_refusal({"--long", "close > 1", "--leverage"}, "--leverage");
  expect_refusal({"--long", "close > 1", "-o", prices}, "would replace the prices");
  expect_refusal({"--long", "close > 1", "-o", scratch.path("no/results.csv")}, "results.csv");
}

TEST_F(SweepCommand, BadFilesExitWith2AndAreNamed) {
  for (const std::string contents :
       {"", "date,close\n", "date,close\n2024-02-01,nan\n", "date,close\n2024-02-01"}) {
    expect_refusal({scratch.file("bad.csv", contents), "--long", "close > 1"}, "bad.csv");
  }
  expect_refusal({scratch.path("missing.csv"), "--long", "close > 1"}, "missing.csv");
}

TEST_F(SweepCommand, AMissingGpuExitsWith3) {
  const Outcome outcome = sweep({"--long", "close > 1", "--device", "gpu"}, {"CUDA_VISIBLE_DEVICES="});
  EXPECT_EQ(outcome.exit_code, 3);
  EXPECT_THAT(outcome.err, HasSubstr("GPU"));
}

TEST_F(SweepCommand, ASmallJobNeverLoadsCuda) {
  const Outcome outcome = sweep({"--long", "close > 1"}, {"LD_DEBUG=files"});
  EXPECT_THAT(outcome.err, testing::AllOf(HasSubstr("libheadroom.so"), Not(HasSubstr("libheadroom_cu"))));
}

}  // namespace
}  // namespace headroom::test
