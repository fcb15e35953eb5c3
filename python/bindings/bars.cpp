#include "bars.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>

#include "arrays.hpp"
#include "backtest/basket/clocks.hpp"
#include "clock.hpp"
#include "keywords.hpp"

namespace headroom::python {
namespace {

using namespace nb::literals;

nb::dict dict_of(std::vector<NamedColumn> columns) {
  nb::dict named;
  for (auto& [name, values] : columns) named[as_text(name)] = to_numpy<double>(std::move(values));
  return named;
}

}  // namespace

PricesView prices_of(nb::handle bars) {
  const auto column = [&](const char* name) { return span_of<double>(bars.attr(name)); };
  PricesView prices{span_of<std::int64_t>(bars.attr("time")),
                    column("open"),
                    column("high"),
                    column("low"),
                    column("close"),
                    column("volume"),
                    clock_of(nb::cast<ClockFields>(bars.attr("clock")))};
  for (const auto [name, values] : nb::cast<nb::dict>(bars.attr("extras")))
    prices.columns.push_back({nb::cast<std::string>(name), span_of<double>(values)});
  for (const nb::handle member : bars.attr("members")) {
    prices.symbols.push_back(nb::cast<std::string>(member.attr("name")));
    prices.members.push_back(prices_of(member));
  }
  return prices;
}

nb::dict bar_fields(Prices prices) {
  nb::dict fields;
  fields["time"] = to_numpy<std::int64_t>(std::move(prices.time));
  for (const auto& [name, column] : {std::pair("open", &prices.open),
                                     {"high", &prices.high},
                                     {"low", &prices.low},
                                     {"close", &prices.close},
                                     {"volume", &prices.volume}})
    fields[name] = to_numpy<double>(std::move(*column));
  fields["clock"] = fields_of(prices.clock);
  fields["extras"] = dict_of(std::move(prices.columns));
  nb::list members;
  for (std::size_t i = 0; i < prices.members.size(); ++i) {
    const nb::dict member = bar_fields(std::move(prices.members[i]));
    member["name"] = as_text(prices.symbols[i]);
    members.append(member);
  }
  fields["members"] = members;
  return fields;
}

void bind_bars(nb::module_& module) {
  module.def(
      "align",
      [](nb::handle bars, std::string_view name, nb::handle other) {
        backtest::Aligned aligned = backtest::align(prices_of(bars), name, prices_of(other));
        return std::pair(dict_of(std::move(aligned.columns)), aligned.warning);
      },
      "bars"_a, "name"_a, "other"_a);
  module.def(
      "index_of",
      [](nb::handle basket) {
        const PricesView prices = prices_of(basket);
        return bar_fields(backtest::index_of(prices.symbols, prices.members));
      },
      "basket"_a);
}

}  // namespace headroom::python
