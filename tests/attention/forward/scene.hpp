// A random batch in any layout, with any mask. Whatever must not be read holds NaN. The real tokens depend
// only on the seed, so that one scene can be laid out in several ways.
#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "headroom/attend.hpp"
#include "runtime/memory/gpu_buffer.hpp"

namespace headroom::attention {

enum class Layout : std::uint8_t { kPacked, kPadded, kPaged };

enum class Pattern : std::uint8_t {
  kNone,
  kBlocks,  ///< Hidden, open and partial blocks, each wider than any kernel's.
  kNoise,   ///< Partial everywhere, with rows that see nothing and rows of only the lowest number.
};

struct SceneMask {
  Pattern pattern = Pattern::kNone;
  std::optional<ElementType> bias_type;
  std::string axes = "shqk";  ///< Those that it does not broadcast, in their order in memory.
  bool is_unaligned = false;
  bool hides_nan = true;  ///< Two keys then hold NaN, which sends a GPU's rows the slow way.
};

enum class Slopes : std::uint8_t { kNone, kOfHeads, kOfSequences };

struct SceneShape {
  std::vector<int> queries;
  std::vector<int> keys = queries;
  Layout query_layout = Layout::kPadded;
  Layout key_layout = query_layout;
  int page_size = 16;
  bool pads_left = false;
  int heads = 2;
  int key_heads = heads;
  int dim = 16;
  int value_dim = dim;
  ElementType type = ElementType::kBFloat16;
  bool is_unaligned = false;  ///< Heads start at odd elements, and have gaps between them.
  bool heads_first = false;   ///< In memory the heads come before the tokens.
  SceneMask mask;
  Slopes slopes = Slopes::kNone;
  bool has_sinks = false;
  std::uint64_t seed = 1;
};

/// Where a call's arrays lie: on the host, or on a GPU as copies with the same strides and alignment.
class Placement {
 public:
  explicit Placement(Device device = Device::cpu()) : device_(device.is_gpu() ? device : Device::cpu()) {}

  [[nodiscard]] Device device() const { return device_; }

  template <class T>
  T* operator()(std::vector<T>& values) {
    if (values.empty()) return nullptr;
    if (!device_.is_gpu()) return values.data();
    auto& copy = copies_[values.data()] = {gpu_queue(device_.index), std::as_bytes(std::span(values))};
    return reinterpret_cast<T*>(copy.data());
  }

  template <class T>
  void bring_back(std::vector<T>& values) const {
    if (copies_.contains(values.data()))
      copies_.at(values.data()).download(std::as_writable_bytes(std::span(values)));
  }

 private:
  Device device_;
  std::map<const void*, DeviceBuffer<std::byte>> copies_;
};

class Scene {
 public:
  explicit Scene(SceneShape shape);

  /// Both are on the host.
  [[nodiscard]] AttendBatch batch();
  [[nodiscard]] AttendOutput output();

  /// Into poisoned memory. For a GPU, everything is first copied there with its strides and alignment.
  AttendResult run(const AttendOptions& options);
  void poison_output();
  /// Whether every row of the last answer is right, and nothing else was written.
  [[nodiscard]] testing::AssertionResult is_right(const AttendOptions& options);
  [[nodiscard]] bool kept_to_its_output();
  /// The real rows of the last answer, each followed by its `lse`, in an order that no layout changes.
  [[nodiscard]] std::vector<float> answer();

  // A test may spoil these.
  std::vector<std::int32_t> cu_seqlens_q;
  std::vector<std::int32_t> cu_seqlens_k;
  std::vector<std::int32_t> seqlens_q;
  std::vector<std::int32_t> seqlens_k;
  std::vector<std::int32_t> block_table;

 private:
  friend class TrainingScene;

  struct Tensor {
    std::vector<std::byte> bytes;
    std::size_t origin = 0;  ///< Of the first element.
    HeadsView<void> shape;

    HeadsView<void> view_at(Placement& locate);
  };
  struct Place {
    std::int64_t entry;
    std::int64_t token;
  };

  [[nodiscard]] Tensor allocate(Place extent, int heads, int dim) const;
  void allocate_tensors();
  [[nodiscard]] Place place_of_query(int sequence, int query) const;
  [[nodiscard]] Place place_of_key(int sequence, int key) const;
  [[nodiscard]] void* head_at(Tensor& tensor, Place place, int head) const;
  void fill_tensors();
  void fill_mask();
  [[nodiscard]] float mask_value(std::int64_t sequence, std::int64_t head, std::int64_t query,
                                 std::int64_t key) const;
  [[nodiscard]] bool is_hidden_from_all(std::int64_t key) const;
  [[nodiscard]] bool has_poisoned_gaps(Tensor tensor) const;
  AttendBatch batch_at(Placement& locate);
  AttendOutput output_at(Placement& locate);

  SceneShape shape_;
  Tensor q_, k_, v_, out_;
  std::vector<float> lse_, slopes_, sinks_;
  std::vector<std::byte> mask_bytes_;
  MaskView mask_;
};

}  // namespace headroom::attention
