#pragma once

namespace headroom::cli {

/// Ctrl-C and its kin then remove half-written files and say so, and a closed pipe or a limit on file size is
/// an ordinary failure to write.
void handle_signals();

}  // namespace headroom::cli
