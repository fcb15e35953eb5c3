// Timings of a steady load.
#pragma once

#include <functional>
#include <vector>

namespace headroom::ceilings {

struct Summary {
  double median = 0;
  double spread = 0;  ///< Between the quartiles, as a share of the median.
};

Summary summarize(std::vector<double> samples);

struct Pace {
  double warm_seconds = 0;    ///< Long enough for clocks to rise, or for a power limit to pull them down.
  double sample_seconds = 0;  ///< Each of the five samples repeats the work for about this long.
};

struct Timing {
  Summary seconds;  ///< The time of one repeat.
  int repeats = 1;  ///< How many make one sample.
};

/// `run` does the work that many times, and waits for it.
Timing time_steadily(Pace pace, const std::function<void(int repeats)>& run);

}  // namespace headroom::ceilings
