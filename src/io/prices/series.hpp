#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "io/prices/file.hpp"

namespace headroom::io {

struct PriceSeries {
  std::string symbol;
  /// These lack the notes and the borrowed columns, which are below.
  Prices prices;
  /// A frame's own columns, where they could be taken as they are.
  std::array<std::span<const double>, kBarFields> borrowed;
  Notes notes;
  /// The note, if any, that puts a sweep's result in doubt.
  std::string warning;
};

/// Joins the files, in the order that they were given, into one series, oldest first.
PriceSeries join_price_files(std::vector<PriceFile> files, const PriceOptions& options);

}  // namespace headroom::io
