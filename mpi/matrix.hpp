#pragma once

#include <memory>
#include <string_view>

#include "base/any_view.hpp"
#include "layout.hpp"

namespace headroom::mpi {

/// A square matrix of which each rank holds its piece. A piece may have no rows or no columns.
class DistributedMatrix {
 public:
  /// Starts as zeros. Throws MachineError, naming `purpose`, when a piece is too large.
  DistributedMatrix(const Layout& layout, EntryType type, std::string_view purpose);

  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] const Team& team() const { return *layout_.team; }
  [[nodiscard]] Index order() const { return layout_.rows.length(); }
  [[nodiscard]] EntryType type() const { return piece_.type; }
  [[nodiscard]] AnyView piece() const { return piece_; }
  [[nodiscard]] AnyOutput piece() { return piece_; }
  [[nodiscard]] Descriptor descriptor() const { return layout_.descriptor(piece_.column_stride); }

 private:
  Layout layout_;
  std::shared_ptr<void> memory_;
  AnyOutput piece_;
};

/// A matrix, or its conjugate transpose, as one rank sees it.
struct Oriented {
  AnyView piece;
  Share rows;
  Share columns;
};

Oriented plain(const DistributedMatrix& a);
Oriented adjoint(const DistributedMatrix& a);

/// diag(rows) A diag(columns), in FP32 or FP64. The scales are whole vectors with one for each part of an
/// entry, or null for ones.
DistributedMatrix scaled_matrix(const DistributedMatrix& a, const double* rows, const double* columns,
                                bool single, std::string_view purpose);

}  // namespace headroom::mpi
