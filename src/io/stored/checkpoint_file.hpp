#pragma once

#include <cstdio>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "io/stored/shard_file.hpp"

namespace headroom::io {

/// A shard that grows piece by piece, and is locked against a second sweep meanwhile.
class CheckpointFile {
 public:
  /// Creates it if need be. Throws InputError if it cannot be written, or is in use.
  explicit CheckpointFile(const std::filesystem::path& path);

  /// Hands over the pieces that it has and drops a torn end, or starts it. Throws InputError, and changes
  /// nothing, if it holds anything else than this shard of this sweep. An outdated one is copied aside and
  /// started anew, which the returned note says.
  std::optional<std::string> resume(const SweepCall& call, Shard shard, bool with_prices,
                                    const std::function<void(const backtest::Piece&)>& take);

  /// On the disk when it returns. Throws MachineError when that is full.
  void append(const backtest::Piece& piece) { write(piece_record(piece)); }

 private:
  void write(std::string_view bytes);
  void cut_to(std::size_t size);
  [[nodiscard]] std::string failure() const;

  std::string name_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

}  // namespace headroom::io
