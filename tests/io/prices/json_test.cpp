#include <gtest/gtest.h>

#include "headroom/io.hpp"
#include "support/errors.hpp"
#include "support/scratch.hpp"

namespace headroom {
namespace {

using testing::ElementsAre;

Prices read_json(const std::string& text) { return read_prices({test::Scratch().file("p.json", text)}); }

TEST(PriceJson, ReadsBarsAsExchangesSendThem) {
  for (
      const char* text : {
          R"([[1705017600000, 2, 5, 1, 1.234, 9], [1.70501766e12, 2, 8, 1, 7, null]])",
          R"( {"code": 0, "result": {"list": [["1705017660000","2","8","1","7","9"], ["1705017600000","2","5","1","1.234","9"]]}})",
          R"({"results": [{"t": 1705017600, "c": 1.234, "x": "a,\"\n"}, {"c": 7, "t": 1705017660, "x": [[1]]}], "error": []})",
          R"([{"Date": "2024-01-12T00:00:00.000Z", "Close": 1.234}, {"Date": "2024-01-12T00:01Z", "Close": "7"}])",
          "[Daily bars]\ntime,close\n1705017600,1.234\n1705017660,7\n",
      }) {
    const Prices prices = read_json(text);
    EXPECT_THAT(prices.time, ElementsAre(1'705'017'600'000'000'000, 1'705'017'660'000'000'000)) << text;
    EXPECT_THAT(prices.close, ElementsAre(1.234, 7)) << text;
  }
}

TEST(PriceJson, NamesTheBarAtFault) {
  EXPECT_ERROR(read_json("[[1, 5], [2, null]]"), InputError, "p.json, bar 2: the close 'null'");
  EXPECT_ERROR(read_json(R"([{"t": 1, "c": 5}, {"t": 2}])"), InputError, "bar 2: the close is empty");
  EXPECT_ERROR(read_json(R"([{"x": "NaN\"", "t": 1, "c": 5}, {"t": 2, "c": NaN}])"), InputError,
               "bar 2: the close is empty; pass --bad-prices");
  EXPECT_ERROR(read_json("[[1, 5], [2, 6], 7]"), InputError, "bar 3: expected an array");
  EXPECT_ERROR(read_json("[[1, 5], [1, 6]]"), InputError, "bar 2: duplicate time");
}

TEST(PriceJson, RefusesWhatIsNoListOfBars) {
  EXPECT_ERROR(read_json("[[1, 5],\n[2, 6"), InputError, "line 2: the JSON is truncated");
  EXPECT_ERROR(read_json("[[1, 5],\n[2, 6],]"), InputError, "line 2: the JSON is malformed");
  EXPECT_ERROR(read_json("[[1, 1e999]]"), InputError, "outside the range");
  EXPECT_ERROR(read_json("[]"), InputError, "one list of bars");
  EXPECT_ERROR(read_json(R"({"a": [[1, 5]], "b": [[1, 6]]})"), InputError, "but found 2");
  EXPECT_ERROR(read_json(std::string(64, '[') + std::string(64, ']')), InputError, "bar 1");
  EXPECT_ERROR(read_json(std::string(65, '[') + std::string(65, ']')), InputError,
               "nested more than 64 deep");
}

}  // namespace
}  // namespace headroom
