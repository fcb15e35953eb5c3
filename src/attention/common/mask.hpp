// Which keys a query sees: the one rule of the causal mask and the window, for every kernel.
#pragma once

#include <cstdint>

#include "base/host_device.hpp"
#include "headroom/attend.hpp"

namespace headroom::attention {

HEADROOM_HOST_DEVICE inline int clamped(std::int64_t value, int low, int high) {
  const std::int64_t raised = value < low ? low : value;
  return raised > high ? high : static_cast<int>(raised);
}

HEADROOM_HOST_DEVICE inline int clamped(int value, int low, int high) {
  const int raised = value < low ? low : value;
  return raised > high ? high : raised;
}

/// Tokens from `begin` up to, and without, `end`.
struct Span {
  int begin = 0;
  int end = 0;

  [[nodiscard]] HEADROOM_HOST_DEVICE int size() const { return end - begin; }
};

/// Its size is 0 or less if they do not meet.
HEADROOM_HOST_DEVICE inline Span intersection(Span a, Span b) {
  return {a.begin > b.begin ? a.begin : b.begin, a.end < b.end ? a.end : b.end};
}

/// Those of `keys` that a query sees whose own place, on the diagonal, is that key.
HEADROOM_HOST_DEVICE inline Span keys_in_window(AttendWindow window, Span keys, std::int64_t place) {
  return {window.left < 0 ? keys.begin : clamped(place - window.left, keys.begin, keys.end),
          window.right < 0 ? keys.end : clamped(place + window.right + 1, keys.begin, keys.end)};
}

}  // namespace headroom::attention
