#include "sweep/price_flags.hpp"

#include "common/choice_flag.hpp"
#include "io/prices/table/names.hpp"

namespace headroom::cli {

void add_price_flags(CLI::App& command, PriceOptions& options) {
  using DateOrder = PriceOptions::DateOrder;
  using Decimal = PriceOptions::Decimal;
  using Duplicates = PriceOptions::Duplicates;
  using BadPrices = PriceOptions::BadPrices;
  command.option_defaults()->group("Price files");
  add_choice(command, "--date-order", options.date_order, "Of dates like 01/02/2024 and 240102",
             {{"day-first", DateOrder::kDayFirst},
              {"month-first", DateOrder::kMonthFirst},
              {"year-first", DateOrder::kYearFirst}});
  add_choice(command, "--decimal", options.decimal, "The decimal mark, for numbers like 1,234",
             {{"point", Decimal::kPoint}, {"comma", Decimal::kComma}});
  add_choice(command, "--duplicates", options.duplicates, "Which to keep of different bars at one time",
             {{"first", Duplicates::kFirst}, {"last", Duplicates::kLast}});
  add_choice(command, "--bad-prices", options.bad_prices, "For a bar with an empty or zero price",
             {{"drop", BadPrices::kDrop}, {"fill", BadPrices::kFill}});
  command
      .add_option("--file-tz", options.file_tz,
                  "The zone of times without an offset, as Asia/Tokyo or +05:30. Default: UTC")
      ->type_name("ZONE");
  add_choice(command, "--adjust", options.adjust,
             "Whether prices are scaled to an adjusted close beside them. Default: auto",
             {{"auto", PriceOptions::Adjust::kAuto}, {"none", PriceOptions::Adjust::kNone}});
  command.add_option("--symbol", options.symbol, "The one to read of several symbols")->type_name("NAME");
  command
      .add_option_function<std::string>(
          "--columns",
          [&options](const std::string& text) { options.columns = io::parse_column_choices(text); },
          "Columns by name or number, as time=Data,close=5. Also open, high, low, volume, date, close_time, "
          "adj_close and symbol")
      ->type_name("LIST");
}

}  // namespace headroom::cli
