#include "headroom/message.hpp"

#include <algorithm>

namespace headroom {

std::string Message::text() const {
  return text([](OptionName option) {
    std::ranges::replace(option.name, '_', '-');
    return "--" + option.name + (option.value.empty() ? "" : " " + option.value);
  });
}

std::string Message::text(const std::function<std::string(const OptionName&)>& spell) const {
  std::string whole;
  for (const auto& part : parts) {
    const auto* option = std::get_if<OptionName>(&part);
    whole += option == nullptr ? std::get<std::string>(part) : spell(*option);
  }
  return whole;
}

}  // namespace headroom
