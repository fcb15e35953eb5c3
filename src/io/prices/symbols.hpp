// Which bars belong to which instrument.
#pragma once

#include <filesystem>
#include <vector>

#include "io/prices/series.hpp"

namespace headroom::io {

struct PriceInput {
  std::filesystem::path path;
  /// A frame to read instead of the file. It must outlive the result.
  const Frame* frame = nullptr;
};

/// One series, or one for each symbol where the request asks for that.
std::vector<PriceSeries> read_series(const std::vector<PriceInput>& inputs, const PriceRequest& request);

}  // namespace headroom::io
