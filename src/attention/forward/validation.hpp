// What attention refuses. Each function throws InputError with the cause.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "headroom/attend.hpp"

namespace headroom::attention {

/// Shapes and strides, and the offsets, lengths and pages that are on the host. Pages before the window may
/// be missing.
void validate(const AttendBatch& batch, AttendWindow window = {});

void validate_output(const AttendBatch& batch, const HeadsView<const void>& out);

void validate_view(std::string_view name, ElementType type, const HeadsView<const void>& view);

/// For a tensor that is written to.
void require_separate_rows(std::string_view name, const HeadsView<const void>& view);

/// Each axis is a stride and a count, and each of their places holds `run` elements side by side.
void require_no_overlap(std::string_view name, std::span<std::pair<std::int64_t, std::int64_t>> axes,
                        std::int64_t run);

/// `like` says in words which shape is wanted.
void require_shape(std::string_view name, ElementType type, const HeadsView<const void>& view,
                   std::string_view like, const HeadsView<const void>& wanted);

}  // namespace headroom::attention
