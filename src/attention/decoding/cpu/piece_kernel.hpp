// One piece of decoding in vector code, for the best instruction set of this processor.
#pragma once

#include "attention/decoding/job.hpp"
#include "attention/decoding/plan.hpp"

namespace headroom::attention::decoding {

/// Writes the piece's partial rows. The pages must be valid.
void attend_piece_on_cpu(const Job& job, const Piece& piece);

}  // namespace headroom::attention::decoding
