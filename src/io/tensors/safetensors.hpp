// The safetensors format: the length of a JSON header, the header, then each tensor's bytes in row order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "io/bytes/input_file.hpp"

namespace headroom::io {

struct Tensor {
  std::string dtype;  ///< As the format spells it: "BF16", "I32".
  std::vector<std::int64_t> shape;
  std::span<const std::byte> bytes;  ///< In a file, not always aligned.
};

using Tensors = std::map<std::string, Tensor>;

class SafetensorsFile {
 public:
  /// Throws InputError unless every tensor lies inside the file and has the size that its shape claims.
  explicit SafetensorsFile(const std::filesystem::path& path);

  [[nodiscard]] const std::string& name() const { return file_.name(); }
  [[nodiscard]] const Tensors& tensors() const { return tensors_; }
  /// Throws InputError, listing the tensors that there are, when this one is not among them.
  [[nodiscard]] const Tensor& at(const std::string& tensor_name) const;
  /// The tensors lie in the file itself, so call this after using them.
  void require_unchanged() const { file_.require_unchanged(); }

 private:
  InputFile file_;
  Tensors tensors_;
};

/// A failure leaves an earlier file whole.
void write_safetensors(const std::filesystem::path& path, const Tensors& tensors);

}  // namespace headroom::io
