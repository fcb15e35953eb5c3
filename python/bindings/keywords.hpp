// Python's keywords: reading them into options, and spelling them in the library's messages.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <string>
#include <string_view>

#include "base/choices.hpp"
#include "bindings.hpp"
#include "headroom/message.hpp"

namespace headroom::python {

template <class Choice>
Choice parse_choice(std::string_view keyword, std::string_view word) {
  const ChoiceNames names = choice_names(Choice{});
  if (const auto found = std::ranges::find(names, word); found != names.end())
    return static_cast<Choice>(found - names.begin());
  throw InputError(fmt::format("{} is one of '{}', not '{}'", keyword, fmt::join(names, "', '"), word));
}

/// Sets an option from its keyword. One that was not given keeps the library's default.
template <class T>
void read_keyword(const nb::dict& given, const char* name, T& option) {
  if (!given.contains(name)) return;
  if constexpr (std::is_enum_v<T>) {
    option = parse_choice<T>(name, nb::cast<std::string>(given[name]));
  } else {
    option = nb::cast<T>(given[name]);
  }
}

/// Spells each option as a keyword: bad_prices="drop", each=True.
inline std::string with_keywords(const Message& message) {
  return message.text([](const OptionName& option) {
    if (option.value.empty())
      return option.name + (option.name == "each" || option.name == "pool" ? "=True" : "");
    return option.name + "=\"" + option.value + '"';
  });
}

/// A message may quote a file's bytes, which need not be UTF-8.
inline nb::object as_text(std::string_view bytes) {
  return nb::steal(
      PyUnicode_DecodeUTF8(bytes.data(), static_cast<Py_ssize_t>(bytes.size()), "backslashreplace"));
}

}  // namespace headroom::python
