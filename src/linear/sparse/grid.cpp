#include "linear/sparse/grid.hpp"

#include <array>

namespace headroom::linear {

SparseMatrix convection_diffusion(std::int64_t side, double peclet) {
  const std::int64_t n = side * side * side;
  const std::array<std::int64_t, 3> strides{1, side, side * side};
  const auto centred = [side](std::int64_t place) {
    return static_cast<double>(2 * place + 1 - side) / static_cast<double>(side);
  };
  SparseMatrix a{.rows = n, .columns = n};
  for (std::int64_t i = 0; i < n; ++i) {
    const std::array place{i % side, i / side % side, i / side / side};
    const std::array flow{-centred(place[1]), centred(place[0]), 1.0};
    a.add(i, i, 6);
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (place[axis] > 0) a.add(i, i - strides[axis], -1 - peclet * flow[axis]);
      if (place[axis] < side - 1) a.add(i, i + strides[axis], -1 + peclet * flow[axis]);
    }
  }
  return a;
}

}  // namespace headroom::linear
