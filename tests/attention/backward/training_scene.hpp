// A scene with random gradients for its output, and poisoned memory for those of its inputs. The padding's
// `d_out` is NaN.
#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "attention/backward/job.hpp"
#include "attention/forward/scene.hpp"

namespace headroom::attention {

struct Wanted {
  bool through_lse = false;
  /// The axes of the bias's gradient that are not summed; by default those of the bias.
  std::optional<std::string> bias_axes;
};

class TrainingScene {
 public:
  explicit TrainingScene(const SceneShape& shape, const Wanted& wanted = {});

  Scene scene;

  /// On the host.
  [[nodiscard]] BackwardTensors tensors();
  [[nodiscard]] BackwardJob job(const AttendOptions& options) {
    return make_job(scene.batch(), tensors(), options);
  }

  /// Both passes.
  AttendResult run(const AttendOptions& options);
  AttendResult run_backward(const AttendOptions& options);
  void poison_gradients();
  /// Whether every element of the last gradients is right, and nothing else was written.
  [[nodiscard]] testing::AssertionResult is_right(const AttendOptions& options);
  [[nodiscard]] bool kept_to_its_gradients() const;
  /// All the memory of the last gradients.
  [[nodiscard]] std::vector<std::byte> bits() const;
  /// The real rows of dQ, dK and dV, in an order that no layout changes.
  [[nodiscard]] std::vector<float> real_rows();

 private:
  BackwardTensors tensors_at(Placement& locate);
  void allocate_bias_gradient(const std::string& axes);

  Scene::Tensor d_out_, dq_, dk_, dv_;
  std::vector<float> d_lse_, d_sinks_;
  std::vector<std::byte> d_bias_bytes_;
  BiasGradient d_bias_;
};

}  // namespace headroom::attention
