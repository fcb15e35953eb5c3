// What attention refuses. Each function throws InputError with the cause.
#pragma once

#include <string_view>

#include "headroom/attend.hpp"

namespace headroom::attention {

/// Shapes and strides, and the offsets, lengths and pages that are on the host. Pages before the window may
/// be missing.
void validate(const AttendBatch& batch, AttendWindow window = {});

void validate_output(const AttendBatch& batch, const HeadsView<const void>& out);

void validate_view(std::string_view name, ElementType type, const HeadsView<const void>& view);

/// For a tensor that is written to.
void require_separate_rows(std::string_view name, const HeadsView<const void>& view);

}  // namespace headroom::attention
