// The bars are rewritten as CSV, so that both formats share every rule about columns, times and prices.
#include "io/prices/table/json.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/json_size.hpp"
#include "io/prices/source.hpp"
#include "io/text/text.hpp"
#include "io/text/timestamps.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom::io {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kSpace = " \t\n";
constexpr int kDeepestWrapper = 3;
constexpr std::size_t kMostAbsentFields = 100;

/// Python's json module writes NaN, which is not JSON. An empty string of the same length takes its place.
std::string without_nans(std::string_view text) {
  std::string mended(text);
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') {
      in_string = !in_string;
    } else if (in_string && text[at] == '\\') {
      ++at;
    } else if (!in_string && text.substr(at).starts_with("NaN")) {
      mended.replace(at, 3, "\"\" ");
    }
  }
  return mended;
}

/// `first_line` is the text's own, in its file.
Json parse_value(std::string_view text, const std::filesystem::path& path, std::size_t first_line) {
  try {
    return Json::parse(text);
  } catch (const Json::parse_error& error) {
    const std::size_t at = std::max<std::size_t>(error.byte, 1) - 1;
    const std::size_t line = first_line + std::ranges::count(text.substr(0, at), '\n');
    if (at >= text.size()) refuse(path, line, "the JSON is truncated");
    refuse(path, line,
           fmt::format("the JSON is malformed near byte {}: {}", at + 1, excerpt(text.substr(at))));
  } catch (const Json::out_of_range&) {
    refuse(path, "the JSON holds a number outside the range of FP64");
  }
}

/// JSON Lines become a list.
Json parse_tree(std::string_view text, const std::filesystem::path& path) {
  const JsonSize size = measure_json(text);
  if (size.depth > kDeepestJson)
    refuse(path, fmt::format("the JSON is nested more than {} deep", kDeepestJson));
  require_host_memory(size.tree_bytes, path.string());
  std::string mended;
  if (text.find("NaN") != std::string_view::npos) text = mended = without_nans(text);
  LineReader ahead(text);
  const std::string_view first = ahead.next().value_or("");
  if (!ahead.next() || !Json::accept(first)) return parse_value(text, path, 1);
  Json list = Json::array();
  for (LineReader lines(text); const auto line = lines.next();)
    list.push_back(parse_value(*line, path, lines.line()));
  return list;
}

const Json* find_array(const Json& node, const char* key) {
  const auto found = node.find(key);
  return found != node.end() && found->is_array() && !found->empty() ? &*found : nullptr;
}

/// How bars lie in a node. In brackets are pandas' names.
enum class Layout : std::uint8_t {
  kNone,
  kList,          ///< [{"close": 1}, ...] or [[...], ...] (records, values)
  kSplit,         ///< {"columns": [...], "index": [...], "data": [[...], ...]}
  kSchema,        ///< {"schema": {...}, "data": [{...}, ...]} (table)
  kBarsByKey,     ///< {"2024-01-02": {"close": 1}, ...} (index), or a Series
  kColumnsByKey,  ///< {"close": {"2024-01-02": 1, ...}, ...} (columns)
  kColumnLists,   ///< {"time": [...], "close": [...]}
};

bool is_keyed_by_time(const Json& node) {
  return node.is_object() && !node.empty() && is_timestamp(node.begin().key());
}
bool is_list_of_values(const Json& node) {
  return node.is_array() && !node.empty() && node.front().is_primitive();
}

Layout list_layout(const Json& node) {
  if (node.is_array()) return !node.empty() && node.front().is_structured() ? Layout::kList : Layout::kNone;
  const Json* data = find_array(node, "data");
  if (data == nullptr) return Layout::kNone;
  if (node.contains("schema")) return Layout::kSchema;
  const bool split = find_array(node, data->front().is_array() ? "columns" : "index") != nullptr;
  return split && !data->front().is_object() ? Layout::kSplit : Layout::kNone;
}

Layout keyed_layout(const Json& node) {
  if (!node.is_object() || node.empty()) return Layout::kNone;
  const auto is_column = [](const Json& child) {
    return is_keyed_by_time(child) && child.front().is_primitive();
  };
  if (std::all_of(node.begin(), node.end(), is_column)) return Layout::kColumnsByKey;
  if (is_keyed_by_time(node)) return Layout::kBarsByKey;
  return std::count_if(node.begin(), node.end(), is_list_of_values) >= 2 ? Layout::kColumnLists
                                                                         : Layout::kNone;
}

using Found = std::vector<std::pair<const Json*, Layout>>;

/// Exchanges wrap the bars in objects, as {"result": {"list": [...]}}.
void find_tables(const Json& node, Layout (*layout_of)(const Json&), int depth, Found& found) {
  if (const Layout layout = layout_of(node); layout != Layout::kNone) {
    found.emplace_back(&node, layout);
  } else if (node.is_object() && depth < kDeepestWrapper) {
    for (const Json& child : node) find_tables(child, layout_of, depth + 1, found);
  }
}

void append_text(std::string& table, std::string_view text) {
  table += '"';
  for (const char c : printable(text)) table.append(c == '"' ? 2 : 1, c);
  table += '"';
}

void append_value(std::string& table, const Json& value) {
  if (value.is_number_float()) {
    fmt::format_to(std::back_inserter(table), "{}", value.get<double>());
  } else if (value.is_string()) {
    append_text(table, value.get_ref<const std::string&>());
  } else {
    table += value.is_structured() ? value.type_name() : value.dump();
  }
}

std::vector<std::string> keys_of(const Json& node) {
  std::vector<std::string> keys;
  for (auto item = node.begin(); node.is_object() && item != node.end(); ++item) keys.push_back(item.key());
  return keys;
}

/// The parser sorts keys as text, which puts row 10 before row 2.
std::vector<std::string> row_keys_of(const Json& node) {
  std::vector<std::string> keys = keys_of(node);
  std::ranges::stable_sort(keys, {}, &std::string::size);
  return keys;
}

/// The levels of a label, as ["Close", "AAPL"], are the words of one name.
std::string name_of(const Json& label) {
  if (!label.is_array()) return label.is_string() ? label.get<std::string>() : label.dump();
  std::string name;
  for (const Json& level : label) name += name_of(level) + " ";
  return name;
}

class TableWriter {
 public:
  explicit TableWriter(const std::filesystem::path& path) : source_{.path = path, .counts_bars = true} {}

  std::string write(const Json& node, Layout layout) && {
    switch (layout) {
      case Layout::kSplit:
        write_split(node);
        break;
      case Layout::kSchema:
        write_list(node.at("data"));
        break;
      case Layout::kBarsByKey:
        write_bars_by_key(node);
        break;
      case Layout::kColumnsByKey:
        write_columns_by_key(node);
        break;
      case Layout::kColumnLists:
        write_column_lists(node);
        break;
      default:
        write_list(node);
    }
    return std::move(table_);
  }

 private:
  void text(std::string_view cell) {
    table_ += std::exchange(separator_, ",");
    append_text(table_, cell);
  }

  void value(const Json& cell) {
    table_ += std::exchange(separator_, ",");
    append_value(table_, cell);
  }

  void value_at(const Json& object, const std::string& key) {
    const auto found = object.find(key);
    found == object.end() ? text("") : value(*found);
  }

  void end_row() {
    table_ += '\n';
    separator_ = "";
    ++line_;
  }

  void header(const std::vector<std::string>& names, std::size_t index_levels = 0) {
    for (const std::string& name : names) text(name);
    for (std::size_t level = 0; level < index_levels; ++level) text("index");
    end_row();
  }

  void bar(const Json& own, const Json& first, const std::vector<std::string>& names) {
    if (own.is_primitive() && first.is_primitive()) return value(own);
    if (own.type() != first.type() || own.empty())
      source_.refuse_at(line_,
                        fmt::format("expected {} of values", first.is_object() ? "an object" : "an array"));
    if (own.is_array()) {
      for (const Json& cell : own) value(cell);
      return;
    }
    // Each absent field becomes a cell, so the table could grow with the square of the file.
    if (names.size() > own.size() + kMostAbsentFields)
      source_.refuse_at(line_,
                        fmt::format("it has {} of the first bar's {} fields", own.size(), names.size()));
    for (const std::string& name : names) value_at(own, name);
  }

  void write_list(const Json& bars) {
    const std::vector<std::string> names = keys_of(bars.front());
    header(names);
    for (const Json& own : bars) {
      bar(own, bars.front(), names);
      end_row();
    }
  }

  void write_split(const Json& node) {
    const Json& data = node.at("data");
    const Json* index = find_array(node, "index");
    if (index != nullptr && index->size() != data.size())
      source_.refuse(
          fmt::format("the JSON has {} rows of data, but {} in its index", data.size(), index->size()));
    std::vector<std::string> names;
    if (data.front().is_array()) {
      for (const Json& label : node.at("columns")) names.push_back(name_of(label));
    } else {
      names.emplace_back("close");
    }
    header(names, index == nullptr ? 0 : index->front().size());
    for (std::size_t row = 0; row < data.size(); ++row) {
      bar(data[row], data.front(), names);
      if (index != nullptr) bar((*index)[row], index->front(), {});
      end_row();
    }
  }

  void write_bars_by_key(const Json& node) {
    const Json& first = node.front();
    const std::vector<std::string> names =
        first.is_primitive() ? std::vector<std::string>{"close"} : keys_of(first);
    const bool has_names = !names.empty();
    header(names, has_names ? 1 : 0);
    for (const std::string& key : row_keys_of(node)) {
      if (!has_names) text(key);
      bar(node.at(key), first, names);
      if (has_names) text(key);
      end_row();
    }
  }

  void write_columns_by_key(const Json& node) {
    const std::vector<std::string> keys = row_keys_of(node.front());
    for (const Json& column : node) {
      if (column.size() != keys.size()) source_.refuse("the JSON's columns are not equally long");
    }
    header(keys_of(node), 1);
    for (const std::string& key : keys) {
      for (const Json& column : node) value_at(column, key);
      text(key);
      end_row();
    }
  }

  void write_column_lists(const Json& node) {
    std::vector<std::string> names = keys_of(node);
    std::erase_if(names, [&](const std::string& name) { return !is_list_of_values(node.at(name)); });
    const std::size_t rows = node.at(names.front()).size();
    for (const std::string& name : names) {
      if (node.at(name).size() != rows) source_.refuse("the JSON's columns are not equally long");
    }
    header(names);
    for (std::size_t row = 0; row < rows; ++row) {
      for (const std::string& name : names) value(node.at(name)[row]);
      end_row();
    }
  }

  PriceSource source_;
  std::string table_;
  std::string_view separator_;
  std::size_t line_ = 1;
};

/// pandas writes the times in UTC, and their zone into the schema.
std::string zone_of(const Json& schema) {
  const Json* fields = find_array(schema, "fields");
  for (std::size_t at = 0; fields != nullptr && at < fields->size(); ++at) {
    const auto zone = (*fields)[at].find("tz");
    if (zone == (*fields)[at].end() || !zone->is_string()) continue;
    const auto name = zone->get<std::string>();
    return name.starts_with("UTC") && name != "UTC" ? name.substr(3) : name;
  }
  return "";
}

}  // namespace

bool is_json(std::string_view text) {
  const std::size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos || (text[first] != '[' && text[first] != '{')) return false;
  // A title above a table may start with a bracket too.
  const std::size_t second = text.find_first_not_of(kSpace, first + 1);
  return second == std::string_view::npos || !is_letter(text[second]);
}

JsonTable table_of_json(std::string_view text, const std::filesystem::path& path) {
  const Json tree = parse_tree(text, path);
  Found found;
  find_tables(tree, list_layout, 0, found);
  if (found.empty()) find_tables(tree, keyed_layout, 0, found);
  if (found.size() != 1) {
    refuse(path,
           fmt::format(
               "expected the JSON to hold one list of bars, or one table as pandas writes it, but found {}",
               found.size()));
  }
  const auto [node, layout] = found.front();
  return {.csv = TableWriter(path).write(*node, layout),
          .zone = layout == Layout::kSchema ? zone_of(node->at("schema")) : ""};
}

}  // namespace headroom::io
