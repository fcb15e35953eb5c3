#include "base/table.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace headroom {
namespace {

struct Column {
  std::size_t width = 0;
  bool numeric = true;
};

std::vector<Column> measure(const std::vector<std::vector<std::string>>& rows) {
  std::vector<Column> columns;
  for (const auto& row : rows) {
    columns.resize(std::max(columns.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) {
      columns[i].width = std::max(columns[i].width, row[i].size());
      if (&row != rows.data() && !row[i].empty())
        columns[i].numeric &= row[i].find_first_of("+-0123456789") == 0;
    }
  }
  return columns;
}

}  // namespace

std::string format_table(const std::vector<std::vector<std::string>>& rows) {
  const auto columns = measure(rows);
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      line += columns[i].numeric ? fmt::format("{:>{}}  ", row[i], columns[i].width)
                                 : fmt::format("{:<{}}  ", row[i], columns[i].width);
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

}  // namespace headroom
