// A fixture whose tests run on the CPU, on the GPU's best kernel and on its portable one.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "attention/forward/trial.hpp"
#include "support/machine.hpp"

namespace headroom::attention {

struct Backend {
  Device device;
  bool portable = false;
};

constexpr Backend kCpuBackend{.device = Device::cpu()};
constexpr Backend kBestGpuBackend{.device = Device::gpu()};
constexpr Backend kPortableGpuBackend{.device = Device::gpu(), .portable = true};

std::string backend_suffix(const testing::TestParamInfo<Backend>& info);

/// The shapes and options, for the message of a failure.
std::string describe(const AttendBatch& batch, const AttendOptions& options);

/// Whether every row of two answers lies within a few steps of the type. Far cheaper than the reference, and
/// the message says where they differ.
testing::AssertionResult agree(const AttendBatch& batch, const AttendOutput& answer,
                               const AttendOutput& peer);

/// A random batch whose sequences have room for `room.seqlens_q` tokens, with NaN in the padding.
class PaddedBatch {
 public:
  /// Empty lengths leave that side without padding.
  PaddedBatch(const BatchShape& room, std::vector<int> seqlens_q, std::vector<int> seqlens_k, bool pads_left);

  [[nodiscard]] AttendBatch batch() const;

 private:
  RandomBatch input_;
  std::vector<int> seqlens_q_;
  std::vector<int> seqlens_k_;
  bool pads_left_;
};

class OnEveryBackend : public testing::TestWithParam<Backend> {
 protected:
  void SetUp() override;

  static Device device() { return GetParam().device; }
  static std::vector<ElementType> types();
  static AttendOptions on_backend(AttendOptions options = {});
  static OutputBuffer answer_to(const AttendBatch& batch, const AttendOptions& options = {});

  /// Compares every row with the reference.
  static testing::AssertionResult is_answer(const AttendBatch& batch, const AttendOutput& output,
                                            const AttendOptions& options = {});
  static testing::AssertionResult is_right(const AttendBatch& batch, const AttendOptions& options = {});
  /// With the causal mask and without.
  static testing::AssertionResult is_right(const BatchShape& shape);
};

}  // namespace headroom::attention

#define HEADROOM_ON_EVERY_BACKEND(Fixture)                                                                \
  INSTANTIATE_TEST_SUITE_P(, Fixture, testing::Values(kCpuBackend, kBestGpuBackend, kPortableGpuBackend), \
                           backend_suffix)
