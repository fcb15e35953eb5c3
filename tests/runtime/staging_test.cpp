#include "runtime/memory/staging.hpp"

#include <gtest/gtest.h>

#include <array>
#include <cstring>
#include <random>
#include <stdexcept>
#include <vector>

#include "runtime/memory/prefault.hpp"

namespace headroom {
namespace {

using Bytes = std::vector<std::byte>;

/// Moves a slot's bytes only after it has been asked about a few times, so that touching one early shows.
class LateLink {
 public:
  StagingRing ring{.slot_bytes = 256, .piece_bytes = 64};

  LateLink() { ring.memory = slots_.data(); }

  Link to(Bytes& far) {
    return link([this, &far](std::size_t slot, std::size_t offset, std::size_t bytes) {
      std::memcpy(&far[offset], ring.slot(slot), bytes);
    });
  }

  Link from(const Bytes& far) {
    return link([this, &far](std::size_t slot, std::size_t offset, std::size_t bytes) {
      std::memcpy(ring.slot(slot), &far[offset], bytes);
    });
  }

  void drain() {
    for (std::size_t slot = 0; slot < StagingRing::kSlots; ++slot) finish(slot);
  }

 private:
  Link link(const decltype(Link::start)& move) {
    return {.start =
                [this, move](std::size_t slot, std::size_t offset, std::size_t bytes) {
                  EXPECT_FALSE(pending_.at(slot));
                  pending_.at(slot) = [=] { move(slot, offset, bytes); };
                },
            .is_idle =
                [this](std::size_t slot) {
                  if (random_() % 4 == 0) finish(slot);
                  return !pending_.at(slot);
                }};
  }

  void finish(std::size_t slot) {
    if (const auto move = std::exchange(pending_.at(slot), nullptr)) move();
  }

  Bytes slots_ = Bytes(ring.bytes());
  std::array<std::function<void()>, StagingRing::kSlots> pending_;
  std::mt19937 random_{1};
};

Bytes random_bytes(std::size_t count) {
  std::mt19937 random(count);
  Bytes bytes(count);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  return bytes;
}

TEST(StagedCopy, CarriesEveryByteWhileEarlierCopiesStillTravel) {
  LateLink late;
  for (const std::size_t size : {0, 1, 63, 64, 255, 256, 257, 2048, 2049, 100'001}) {
    const std::array sent{random_bytes(size), random_bytes(size + 300)};
    std::array far{Bytes(size), Bytes(size + 300)};
    for (const int i : {0, 1})
      staged_upload(late.ring, late.to(far.at(i)), sent.at(i).data(), sent.at(i).size());
    Bytes back(size);
    staged_download(late.ring, late.from(sent[0]), back.data(), size);
    late.drain();
    EXPECT_TRUE(far == sent) << size;
    EXPECT_TRUE(back == sent[0]) << size;
  }
}

TEST(StagedCopy, CarriesEveryByteWithFewCopiers) {
  const FewCopiers few;
  LateLink late;
  for (const std::size_t size : {0, 1, 256, 257, 100'001}) {
    const Bytes sent = random_bytes(size);
    Bytes back(size);
    staged_download(late.ring, late.from(sent), back.data(), size);
    EXPECT_TRUE(back == sent) << size;
  }
}

TEST(Prefault, ChangesNoByte) {
  const Bytes before = random_bytes(9'000'001);
  Bytes block = before;
  {
    const Prefault prefault(block, 2);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  EXPECT_TRUE(block == before);
}

TEST(StagedCopy, PassesOnAFailureOfTheLink) {
  LateLink late;
  const Bytes sent = random_bytes(100'000);
  const Link failing{.start =
                         [](std::size_t /*slot*/, std::size_t offset, std::size_t /*bytes*/) {
                           if (offset > 5000) throw std::runtime_error("lost");
                         },
                     .is_idle = [](std::size_t /*slot*/) { return true; }};
  EXPECT_THROW(staged_upload(late.ring, failing, sent.data(), sent.size()), std::runtime_error);
}

}  // namespace
}  // namespace headroom
