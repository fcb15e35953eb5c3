// `ulimit -v` and `ulimit -d` count what is reserved, used or not. Past them OpenBLAS tries again for ever,
// OpenMP ends the process, and a stack cannot grow. So under such a limit we make sure of the room first.
#pragma once

namespace headroom {

/// Kept free under a limit, for stacks and for the small blocks that nobody checks.
inline constexpr double kSpareBytes = 8e6;

/// The lower of the two limits, or infinity.
double memory_limit();

/// Whether memory_limit() found one when it was last called, as it is for every job. This costs nothing.
bool is_memory_limited();

/// Whether the limits allow `bytes` more, beside the spare ones.
bool fits_limit(double bytes);

/// Starts as many of the OpenMP threads as a limit leaves room for, and returns their number. Throws
/// MachineError where even the spare bytes are gone.
int threads_within_limit(int wanted);

/// For a program of our own: lowers OpenMP's default to that number.
void fit_default_threads_to_limit();

/// What a new thread reserves.
double stack_bytes();

}  // namespace headroom
