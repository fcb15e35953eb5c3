// A random batch in any layout, with any mask. Whatever must not be read holds NaN. The real tokens depend
// only on the seed, so that one scene can be laid out in several ways.
#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "headroom/attend.hpp"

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
  struct Tensor {
    std::vector<std::byte> bytes;
    std::size_t origin = 0;  ///< Of the first element.
    HeadsView<void> shape;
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
  /// `locate` gives the address at which a vector's elements are to be used.
  AttendBatch batch_at(const auto& locate);
  AttendOutput output_at(const auto& locate);

  SceneShape shape_;
  Tensor q_, k_, v_, out_;
  std::vector<float> lse_, slopes_, sinks_;
  std::vector<std::byte> mask_bytes_;
  MaskView mask_;
};

}  // namespace headroom::attention
