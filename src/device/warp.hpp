// The size of a warp, for host code that sizes grids too.
#pragma once

namespace headroom::device {

inline constexpr int kWarpSize = 32;

}  // namespace headroom::device
