#include "io/prices/source.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "io/text/text.hpp"

namespace headroom::io {

Words::Words(std::initializer_list<Words> pieces) {
  for (const Words& piece : pieces) parts.insert(parts.end(), piece.parts.begin(), piece.parts.end());
}

Words pass_either(const char* name, const char* first, const char* second) {
  return {"; pass ", option(name, first), " or ", option(name, second)};
}

std::string list_names(std::span<const std::string> names) {
  constexpr std::size_t kMostNames = 12;
  std::string list;
  for (const std::string& name : names.first(std::min(names.size(), kMostNames))) {
    list += (list.empty() ? "" : ", ") + excerpt(name);
  }
  return names.size() > kMostNames ? fmt::format("{} and {} more", list, names.size() - kMostNames) : list;
}

std::string PriceSource::place(std::size_t line) const {
  return counts_bars ? fmt::format("bar {}", std::max<std::size_t>(line - 1, 1))
                     : fmt::format("line {}", line);
}

std::string PriceSource::path_and_place(std::size_t line) const {
  return in_memory() ? place(line) : fmt::format("{}, {}", path.string(), place(line));
}

void PriceSource::refuse(const Words& cause) const {
  throw OptionError(Words{in_memory() ? "" : path.string() + ": ", cause});
}

void PriceSource::refuse_at(std::size_t line, const Words& cause) const {
  throw OptionError(Words{path_and_place(line) + ": ", cause});
}

}  // namespace headroom::io
