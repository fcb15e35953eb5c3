// What a mask tensor holds in each cell of a few queries by a block of keys. It is read once for all the
// heads and sequences that share it.
#pragma once

#include <cstdint>

#include "attention/forward/job.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom::attention::cpu {

/// The kinds of several cells are combined by `|`.
enum MaskKind : std::uint8_t {
  kOpen = 1,    ///< It hides no key, and adds nothing.
  kHidden = 2,  ///< It hides every key.
  kMixed = 3,
};

class MaskSummary {
 public:
  /// Without a mask, everything is open.
  MaskSummary(const Job& job, int threads);

  /// For the query heads of one key head, and the block that holds `key`.
  [[nodiscard]] MaskKind kind_of(int sequence, int key_head, Span queries, int key) const;

 private:
  void summarise_strip(const Job& job, std::int64_t strip) const;

  // Each count is 1 where the mask broadcasts. A strip is a row of cells.
  std::int64_t sequences_ = 1;
  std::int64_t key_heads_ = 1;
  std::int64_t strips_ = 1;
  std::int64_t blocks_ = 0;
  HostBuffer<std::uint8_t> cells_;
};

}  // namespace headroom::attention::cpu
