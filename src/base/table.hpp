#pragma once

#include <string>
#include <vector>

namespace headroom {

/// Lines of text with the columns aligned. A column whose cells below the first all start like numbers is
/// aligned right.
std::string format_table(const std::vector<std::vector<std::string>>& rows);

}  // namespace headroom
