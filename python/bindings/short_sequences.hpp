// On Hopper a tile spans sequences only in a packed batch, so short ones fill it only there.
#pragma once

#include <nanobind/ndarray.h>

#include <cstdint>
#include <span>
#include <vector>

#include "bindings.hpp"
#include "headroom/attend_backward.hpp"

namespace headroom::python {

/// Recasts a padded batch of short sequences as a packed one where that needs no copy, and holds its offsets.
class ShortSequences {
 public:
  /// `even_offsets(sequences, length, gpu)` returns int32 offsets on that GPU. It may be None.
  ShortSequences(AttendBatch& batch, AttendOutput& output, const nb::object& even_offsets);
  ShortSequences(AttendBatch& batch, AttendUpstream& upstream, AttendGradients& gradients,
                 const nb::object& even_offsets);

 private:
  void pack(AttendBatch& batch, bool has_lse, const nb::object& even_offsets, auto&... others);

  class Offsets {
   public:
    std::span<const std::int32_t> make(const HeadsView<const void>& padded, Device device,
                                       const nb::object& even_offsets);

   private:
    std::vector<std::int32_t> on_host_;
    nb::ndarray<const std::int32_t, nb::c_contig> on_gpu_;
  };

  Offsets queries_;
  Offsets keys_;
};

}  // namespace headroom::python
