// Threads claim small pieces and never meet at a barrier, so the link stays busy while one of them is slow.
#include "runtime/memory/staging.hpp"

#include <omp.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <exception>
#include <thread>

#include "base/host_device.hpp"

namespace headroom {
namespace {

// Further threads would add no memory bandwidth.
constexpr int kMostCopiers = 16;

thread_local int asks_for_few = 0;

int team_size(std::size_t stages) {
  // Otherwise the whole team, since libgomp ends the threads that a smaller one leaves out.
  const int team = omp_get_max_threads();
  return asks_for_few > 0 ? static_cast<int>(std::clamp<std::size_t>(stages - 1, 1, ceil_div(team, 3)))
                          : team;
}

class StagedCopy {
 public:
  using CopyPiece = std::function<void(std::byte* staged, std::size_t offset, std::size_t bytes)>;

  StagedCopy(StagingRing& ring, const Link& link, std::size_t bytes)
      : ring_(ring), link_(link), bytes_(bytes) {
    ring.next_slot = slot_of(stages());
  }

  /// Starts the stage's transfer, if there is such a stage.
  void start(std::size_t stage) const {
    if (stage < stages()) link_.start(slot_of(stage), offset_of(stage), size_of(stage));
  }

  /// Calls `then` for each stage, in order, once its pieces are copied.
  void run(const CopyPiece& copy, const std::function<void(std::size_t stage)>& then) {
    std::exception_ptr failure;
#pragma omp parallel num_threads(team_size(stages()))
    if (const int thread = omp_get_thread_num(); thread == 0) {
      try {
        lead(copy, then);
      } catch (...) {
        failure = std::current_exception();
      }
      open(kOver);
    } else if (thread < kMostCopiers) {
      help(copy);
    }
    if (failure) std::rethrow_exception(failure);
  }

 private:
  static constexpr int kOver = -1;

  [[nodiscard]] std::size_t stages() const { return ceil_div(bytes_, ring_.slot_bytes); }
  [[nodiscard]] std::size_t slot_of(std::size_t stage) const {
    return (ring_.next_slot + stage) % StagingRing::kSlots;
  }
  [[nodiscard]] std::size_t offset_of(std::size_t stage) const {
    return std::min(stage * ring_.slot_bytes, bytes_);
  }
  [[nodiscard]] std::size_t size_of(std::size_t stage) const {
    return offset_of(stage + 1) - offset_of(stage);
  }

  void open(int stages) {
    opened_ = stages;
    opened_.notify_all();
  }

  /// False if the first `opened` stages have none left.
  bool copy_a_piece(const CopyPiece& copy, std::size_t opened) {
    std::size_t offset = claimed_;
    do {
      if (offset >= offset_of(opened)) return false;
    } while (!claimed_.compare_exchange_weak(offset, offset + ring_.piece_bytes));
    const std::size_t size = std::min(ring_.piece_bytes, bytes_ - offset);
    const std::size_t slot = slot_of(offset / ring_.slot_bytes);
    copy(ring_.slot(slot) + offset % ring_.slot_bytes, offset, size);
    copied_.at(slot) += size;
    return true;
  }

  void lead(const CopyPiece& copy, const std::function<void(std::size_t)>& then) {
    for (std::size_t finished = 0, opened = 0; finished < stages();) {
      std::atomic<std::size_t>& copied = copied_.at(slot_of(finished));
      if (copied == size_of(finished)) {
        copied = 0;
        then(finished++);
      } else if (opened < std::min(stages(), finished + StagingRing::kSlots) &&
                 link_.is_idle(slot_of(opened))) {
        open(static_cast<int>(++opened));
      } else if (!copy_a_piece(copy, opened)) {
        std::this_thread::yield();
      }
    }
  }

  void help(const CopyPiece& copy) {
    for (int opened = opened_; opened != kOver && claimed_ < bytes_; opened = opened_) {
      if (!copy_a_piece(copy, opened) && claimed_ < bytes_) opened_.wait(opened);
    }
  }

  StagingRing ring_;
  const Link& link_;
  std::size_t bytes_;
  std::atomic<int> opened_ = 0;  ///< The stages whose slots the threads may touch.
  std::atomic<std::size_t> claimed_ = 0;
  std::array<std::atomic<std::size_t>, StagingRing::kSlots> copied_{};
};

}  // namespace

FewCopiers::FewCopiers() { ++asks_for_few; }
FewCopiers::~FewCopiers() { --asks_for_few; }

void staged_upload(StagingRing& ring, const Link& link, const std::byte* from, std::size_t bytes) {
  StagedCopy staging(ring, link, bytes);
  staging.run([&](std::byte* staged, std::size_t offset,
                  std::size_t size) { std::memcpy(staged, from + offset, size); },
              [&](std::size_t stage) { staging.start(stage); });
}

void staged_download(StagingRing& ring, const Link& link, std::byte* to, std::size_t bytes) {
  for (std::size_t slot = 0; slot < StagingRing::kSlots; ++slot) {
    while (!link.is_idle(slot)) std::this_thread::yield();
  }
  StagedCopy staging(ring, link, bytes);
  for (std::size_t stage = 0; stage < StagingRing::kSlots; ++stage) staging.start(stage);
  staging.run([&](std::byte* staged, std::size_t offset,
                  std::size_t size) { std::memcpy(to + offset, staged, size); },
              [&](std::size_t stage) { staging.start(stage + StagingRing::kSlots); });
}

}  // namespace headroom
