// Rows of parameters and metrics, as cells of a table and as JSON.
#pragma once

#include <string>
#include <vector>

#include "common/output.hpp"
#include "headroom/sweep.hpp"

namespace headroom::cli {

using Cells = std::vector<std::string>;

/// A dash for an undefined value.
std::string cell(double value, int decimals);

/// Each appends to the cells that it is given. The parameters have one value each.
Cells with_names(Cells cells, const std::vector<Parameter>& parameters);
Cells with_values(Cells cells, const std::vector<Parameter>& parameters);
Cells with_metric_names(Cells cells);
Cells with_metrics(Cells cells, const Metrics& metrics);

/// As a row of the CSV file. An undefined metric becomes null.
Json row_json(const std::vector<Parameter>& parameters, const Metrics& metrics);

}  // namespace headroom::cli
