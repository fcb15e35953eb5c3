// Attention's input and output as safetensors files.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "headroom/attend_backward.hpp"
#include "io/tensors/safetensors.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom::io {

/// Holds `q`, `k` and `v`. Packed ones come with `cu_seqlens_q` and `cu_seqlens_k`, or one `cu_seqlens` for
/// both. Padded ones have four dimensions, and may come with `seqlens_q`, `seqlens_k` or `seqlens`. It may
/// also hold `block_table`, `mask`, `alibi_slopes` and `sinks`.
class BatchFile {
 public:
  /// Throws InputError unless it is a valid batch whose sequences hold only finite numbers.
  BatchFile(const std::filesystem::path& path, bool pads_left);
  BatchFile(const BatchFile&) = delete;
  BatchFile& operator=(const BatchFile&) = delete;
  ~BatchFile() = default;

  [[nodiscard]] const AttendBatch& batch() const { return batch_; }
  /// The batch lies in the file itself, so call this after using it.
  void require_unchanged() const { file_.require_unchanged(); }
  /// Reads `d_out`, and `d_lse` if it is there. Throws InputError unless they fit the batch and are finite.
  [[nodiscard]] AttendUpstream read_upstream(const AttendOutput& output);
  /// Writes `out`, `lse` and any gradients, which must be on the host and have no gaps, in the layout of this
  /// batch.
  void write_answer(const std::filesystem::path& path, const AttendOutput& output,
                    const AttendGradients* gradients = nullptr) const;

 private:
  [[nodiscard]] bool has(const std::string& name) const { return file_.tensors().contains(name); }
  [[nodiscard]] bool is_padded() const { return file_.at("q").shape.size() == 4; }
  const std::byte* aligned_data(const std::string& name, std::int64_t alignment);
  HeadsView<const void> view_of(const std::string& name);
  [[nodiscard]] std::vector<std::int64_t> out_shape() const;
  [[nodiscard]] std::vector<std::int64_t> lse_shape() const;
  void read_offsets();
  void read_padding();
  void read_pages();
  void read_mask();
  void read_slopes_and_sinks();
  void validate() const;

  SafetensorsFile file_;
  std::vector<HostBuffer<std::byte>> aligned_copies_;
  std::vector<std::int32_t> cu_seqlens_q_;
  std::vector<std::int32_t> cu_seqlens_k_;
  std::vector<std::int32_t> seqlens_q_;
  std::vector<std::int32_t> seqlens_k_;
  std::vector<std::int32_t> block_table_;
  HostBuffer<float> narrowed_bias_;
  HostBuffer<float> alibi_slopes_;
  HostBuffer<float> sinks_;
  std::vector<float> d_lse_;
  AttendBatch batch_;
};

}  // namespace headroom::io
