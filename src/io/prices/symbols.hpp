// Which bars belong to which instrument.
#pragma once

#include <filesystem>
#include <vector>

#include "io/prices/series.hpp"

namespace headroom::io {

struct PriceInput {
  std::filesystem::path path;
  /// Read in the file's place. It must outlive what is read.
  const Frame* frame = nullptr;
};

/// One series, or one for each symbol where the request asks for that.
std::vector<PriceSeries> read_series(const std::vector<PriceInput>& inputs, const PriceRequest& request);

}  // namespace headroom::io
