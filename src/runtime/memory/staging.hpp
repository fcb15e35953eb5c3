// A staged copy: threads fill or empty a ring of buffers while the link to the GPU transfers the others.
#pragma once

#include <cstddef>
#include <functional>

namespace headroom {

/// From this size on, a copy between pageable memory and a GPU is faster through pinned staging buffers.
inline constexpr std::size_t kSmallestStagedCopy = std::size_t{1} << 20U;

/// The size of one staging buffer. A copy that fits in one has nothing to overlap with.
inline constexpr std::size_t kStageBytes = std::size_t{4} << 20U;

struct StagingRing {
  static constexpr std::size_t kSlots = 8;

  std::byte* memory = nullptr;
  std::size_t slot_bytes = kStageBytes;
  std::size_t piece_bytes = std::size_t{64} << 10U;  ///< What a thread takes at once. It divides a slot.
  std::size_t next_slot = 0;  ///< A copy starts where the last ended, whose stages may still be in flight.

  [[nodiscard]] std::size_t bytes() const { return kSlots * slot_bytes; }
  [[nodiscard]] std::byte* slot(std::size_t index) const { return memory + index * slot_bytes; }
};

/// Called on the caller's thread alone, since a stream's handle may mean another stream on another thread.
struct Link {
  /// Starts to move a slot's bytes to or from that offset at the far end.
  std::function<void(std::size_t slot, std::size_t offset, std::size_t bytes)> start;
  /// Whether the slot's last move is over, which may be one of an earlier copy.
  std::function<bool(std::size_t slot)> is_idle;
};

/// While it lasts, this thread's copies take few others. A whole team would wait for cores that have work.
class FewCopiers {
 public:
  FewCopiers();
  FewCopiers(const FewCopiers&) = delete;
  FewCopiers& operator=(const FewCopiers&) = delete;
  ~FewCopiers();
};

/// Returns once the last stage is on its way.
void staged_upload(StagingRing& ring, const Link& link, const std::byte* from, std::size_t bytes);

void staged_download(StagingRing& ring, const Link& link, std::byte* to, std::size_t bytes);

}  // namespace headroom
