#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <deque>

#include "arrays.hpp"
#include "bars.hpp"
#include "clock.hpp"
#include "io/prices/symbols.hpp"
#include "keywords.hpp"

namespace headroom::python {
namespace {

using namespace nb::literals;

/// A path, and the `Columns` of _columns.py where Python holds them.
using Source = std::pair<std::optional<std::filesystem::path>, std::optional<nb::object>>;

/// The frames of one call, and the arrays that they have fetched.
class Frames {
 public:
  const io::Frame& add(nb::handle columns) {
    return frames_.emplace_back(nb::cast<std::vector<std::string>>(columns.attr("names")),
                                nb::cast<std::size_t>(columns.attr("index_levels")),
                                nb::cast<std::size_t>(columns.attr("rows")),
                                [this, columns](std::size_t index) { return fetch(columns, index); });
  }

  [[nodiscard]] nb::object array_of(std::span<const double> borrowed) const {
    return arrays_.find(borrowed.data())->second;
  }

 private:
  template <class T>
  std::span<const T> keep(const nb::object& array) {
    const auto values = nb::cast<Column<T>>(array, false);
    arrays_.emplace(values.data(), array);
    return {values.data(), values.size()};
  }

  std::vector<std::string_view> keep_texts(const nb::object& list) {
    arrays_.emplace(list.ptr(), list);
    std::vector<std::string_view> texts;
    texts.reserve(nb::len(list));
    for (const nb::handle text : list) texts.push_back(nb::cast<std::string_view>(text));
    return texts;
  }

  io::FrameColumn fetch(nb::handle columns, std::size_t index) {
    using Type = io::FrameColumn::Type;
    const nb::gil_scoped_acquire held;
    const auto [type, values, tick, clock] =
        nb::cast<std::tuple<std::string, nb::object, std::int64_t, ClockFields>>(
            columns.attr("fetch")(index));
    if (type == "text") return {.texts = keep_texts(values)};
    if (type == "reals") return {.type = Type::kReals, .reals = keep<double>(values)};
    return {.type = type == "times" ? Type::kTimes : Type::kIntegers,
            .integers = keep<std::int64_t>(values),
            .tick = tick,
            .clock = clock_of(clock)};
  }

  std::deque<io::Frame> frames_;
  std::multimap<const void*, nb::object> arrays_;
};

nb::tuple describe_series(io::PriceSeries series, const Frames& frames) {
  const nb::dict fields = bar_fields(std::move(series.prices));
  for (std::size_t field = 0; field < io::kBarFields; ++field) {
    if (!series.borrowed[field].empty())
      fields[as_text(io::kRoleNames[field])] = frames.array_of(series.borrowed[field]);
  }
  nb::list notes;
  for (const Message& note : series.notes) notes.append(as_text(with_keywords(note)));
  fields["notes"] = notes;
  return nb::make_tuple(as_text(series.symbol), fields, series.warning);
}

PriceOptions price_options(const nb::dict& given) {
  PriceOptions options;
  read_keyword(given, "date_order", options.date_order);
  read_keyword(given, "decimal", options.decimal);
  read_keyword(given, "duplicates", options.duplicates);
  read_keyword(given, "bad_prices", options.bad_prices);
  read_keyword(given, "file_tz", options.file_tz);
  read_keyword(given, "adjust", options.adjust);
  read_keyword(given, "symbol", options.symbol);
  if (given.contains("columns"))
    options.columns = io::parse_column_choices(nb::cast<std::string>(given["columns"]));
  return options;
}

nb::list read_sources(const std::vector<Source>& sources, bool each, const nb::dict& texts,
                      std::map<std::string, std::string> columns, std::vector<std::string> extras) {
  io::PriceRequest request{.options = price_options(texts), .each = each};
  request.options.columns.merge(columns);
  request.options.extra_columns = std::move(extras);
  Frames frames;
  std::vector<io::PriceInput> inputs;
  inputs.reserve(sources.size());
  for (const auto& [path, frame] : sources) {
    inputs.push_back({.path = path.value_or(""), .frame = frame ? &frames.add(*frame) : nullptr});
  }
  std::vector<io::PriceSeries> all;
  {
    const nb::gil_scoped_release released;
    all = io::read_series(inputs, request);
  }
  nb::list read;
  for (io::PriceSeries& series : all) read.append(describe_series(std::move(series), frames));
  return read;
}

}  // namespace

void bind_prices(nb::module_& module) {
  module.def("read_prices", &read_sources, "sources"_a, "each"_a, "options"_a, "columns"_a, "extras"_a);
}

}  // namespace headroom::python
