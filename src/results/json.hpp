// What the JSON objects of all results share. The command prints them, and Python and the report read them.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "headroom/device.hpp"

namespace headroom::results {

using Json = nlohmann::ordered_json;

/// The fields that every result starts with. `check` holds at least a boolean `passed`.
Json result_json(Device device, double seconds, Json check);

/// Indents it and ends it with a newline. Bytes that are not UTF-8 become U+FFFD.
std::string json_text(const Json& object);

template <class T>
Json value_or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

inline Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

}  // namespace headroom::results
