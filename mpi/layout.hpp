// The block-cyclic layout: blocks of rows are dealt in turn to the grid's rows, and blocks of columns to its
// columns. A rank keeps the entries that are dealt to it in one column-major matrix, its piece.
#pragma once

#include <algorithm>
#include <vector>

#include "linear/views.hpp"
#include "scalapack.hpp"
#include "team.hpp"

namespace headroom::mpi {

using linear::Index;

inline constexpr int kDefaultBlock = 128;

/// The rows, or the columns, that are dealt to one rank.
class Share {
 public:
  Share(Index length, Index block, Coordinate place) : length_(length), block_(block), place_(place) {}

  [[nodiscard]] Index length() const { return length_; }
  [[nodiscard]] Index size() const {
    const Index round = block_ * place_.count;
    return length_ / round * block_ + std::clamp<Index>(length_ % round - place_.index * block_, 0, block_);
  }
  [[nodiscard]] bool holds(Index global) const { return global / block_ % place_.count == place_.index; }
  [[nodiscard]] Index local(Index global) const {
    return global / block_ / place_.count * block_ + global % block_;
  }
  [[nodiscard]] Index global(Index local) const {
    return (local / block_ * place_.count + place_.index) * block_ + local % block_;
  }
  /// The same for vectors that hold `parts` numbers an entry.
  [[nodiscard]] Share in_parts(Index parts) const { return {length_ * parts, block_ * parts, place_}; }

  /// This rank's rows of whole vectors, packed.
  [[nodiscard]] std::vector<double> take(linear::View whole) const {
    std::vector<double> own(size() * whole.columns);
    for_each(whole, [&](Index at, double entry) { own[at] = entry; });
    return own;
  }
  /// Returns no rows for a null vector.
  [[nodiscard]] std::vector<double> take(const double* whole) const {
    return whole == nullptr ? std::vector<double>() : take(column_major(whole, length_, 1));
  }
  /// Expands this rank's rows to whole vectors, with zeros in the other ranks' rows.
  template <class T>
  [[nodiscard]] std::vector<T> spread(const std::vector<T>& own, Index columns = 1) const {
    std::vector<T> whole(length_ * columns);
    for_each(column_major(whole.data(), length_, columns), [&](Index at, T& entry) { entry = own[at]; });
    return whole;
  }

 private:
  void for_each(auto whole, const auto& work) const {
    const Index rows = size();
    for (Index k = 0; k < whole.columns; ++k) {
      for (Index i = 0; i < rows; ++i) work(i + k * rows, whole(global(i), k));
    }
  }

  Index length_;
  Index block_;
  Coordinate place_;
};

struct Layout {
  Layout(const Team& ranks, Index row_count, Index column_count, int block_side)
      : team(&ranks),
        block(block_side),
        rows(row_count, block, ranks.row()),
        columns(column_count, block, ranks.column()) {}

  /// For a piece whose columns lie `stride` entries apart.
  [[nodiscard]] Descriptor descriptor(Index stride) const {
    constexpr int kDense = 1;
    return {kDense,
            team->context(),
            static_cast<int>(rows.length()),
            static_cast<int>(columns.length()),
            block,
            block,
            0,
            0,
            static_cast<int>(std::max<Index>(stride, 1))};
  }

  const Team* team;
  int block;
  Share rows;
  Share columns;
};

}  // namespace headroom::mpi
