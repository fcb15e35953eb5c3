// Puts a finished file in the place of an earlier one, of which only the contents may change.
#pragma once

#include <filesystem>

namespace headroom::io {

/// Gives an open file the owner, group, mode, access list and other attributes of `earlier`. False where it
/// cannot have them all, or where `earlier` has hard links: a rename would then lose something.
bool take_on_identity(int file, const std::filesystem::path& earlier);

struct Overwritten {
  int error = 0;  ///< As `errno`.
  bool is_damaged = false;
};

/// Copies an open file over the contents of `earlier`. The room is taken first, so that a full disk changes
/// nothing, and Ctrl-C waits for the end.
Overwritten overwrite_with(int file, const std::filesystem::path& earlier);

}  // namespace headroom::io
