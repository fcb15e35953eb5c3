// What limits a job: a device's memory, or its arithmetic.
#pragma once

#include <string>
#include <vector>

namespace headroom::report {

/// Rates are per second.
struct Roofline {
  struct Ceiling {
    std::string type;
    double flops = 0;
  };

  struct Job {
    std::string label;
    std::string type;      ///< It takes the colour of the ceiling of this type.
    double intensity = 0;  ///< Operations per byte.
    double flops = 0;
  };

  std::string title;
  double bandwidth = 0;
  std::vector<Ceiling> ceilings;
  std::vector<Job> jobs;

  [[nodiscard]] std::string svg() const;
};

/// "672 TFLOP/s", or "908 TOP/s" for the type "int8". Both are empty for a rate that is not positive.
std::string show_flops(double flops, const std::string& type = "");
std::string show_bandwidth(double bandwidth);

}  // namespace headroom::report
