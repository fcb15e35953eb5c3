#pragma once

#include <nanobind/stl/string.h>

#include "bindings.hpp"
#include "results/json.hpp"

namespace headroom::python {

/// JSON as dicts and tuples. Unlike its text, this keeps NaN and the infinities.
inline nb::object to_python(const results::Json& value) {
  if (value.is_object()) {
    nb::dict fields;
    for (const auto& [name, field] : value.items()) fields[name.c_str()] = to_python(field);
    return fields;
  }
  if (value.is_array()) {
    nb::list items;
    for (const auto& item : value) items.append(to_python(item));
    return nb::tuple(items);
  }
  if (value.is_string()) return nb::cast(value.get_ref<const std::string&>());
  if (value.is_boolean()) return nb::cast(value.get<bool>());
  if (value.is_number_integer()) return nb::cast(value.get<std::int64_t>());
  return value.is_null() ? nb::none() : nb::cast(value.get<double>());
}

}  // namespace headroom::python
