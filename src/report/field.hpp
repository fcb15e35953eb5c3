#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace headroom::report {

/// A place in a JSON document. What is missing, null or of another type reads as empty or NaN, with no error.
class Field {
 public:
  Field() = default;
  /// Throws InputError for anything but an object.
  static Field parse(std::string_view json);

  Field operator[](std::string_view key) const;
  explicit operator bool() const;

  [[nodiscard]] bool is(bool truth) const;
  [[nodiscard]] bool is_list() const;
  [[nodiscard]] bool is_object() const;

  [[nodiscard]] double number() const;
  /// A string, or any other single value as people read it.
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::vector<Field> items() const;
  [[nodiscard]] std::vector<double> numbers() const;
  [[nodiscard]] std::vector<std::pair<std::string, Field>> members() const;

 private:
  using Json = nlohmann::ordered_json;
  [[nodiscard]] Field inner(const Json& value) const;

  std::shared_ptr<const Json> value_;  ///< Shares ownership of the whole document.
};

}  // namespace headroom::report
