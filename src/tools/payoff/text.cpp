#include "tools/payoff/text.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/table.hpp"
#include "base/units.hpp"
#include "tools/payoff/analysis.hpp"

namespace headroom::tools {
namespace {

std::string line(std::string_view label, std::string_view text) {
  return fmt::format("{:<12}{}\n", label, text);
}

std::string marked(const std::string& text, bool extrapolated) { return extrapolated ? '~' + text : text; }

std::string cell(const PayoffTime& time) {
  return format_seconds(time.seconds) + (time.runs == 0 ? "~" : " ") + (time.passed ? "" : "FAILED");
}

std::string points_table(const Payoff& payoff) {
  std::vector<std::vector<std::string>> rows{{payoff.unit, "naive CPU", "best CPU", "algorithm"}};
  if (payoff.gpu) rows[0].insert(rows[0].end(), {"GPU", "hardware"});
  rows[0].emplace_back();
  for (const PayoffPoint& point : payoff.points) {
    auto& row = rows.emplace_back(std::vector{format_size(point.size), cell(point.naive), cell(point.cpu),
                                              format_factor(point.naive.seconds / point.cpu.seconds)});
    if (payoff.gpu)
      row.insert(row.end(), {cell(point.gpu), format_factor(point.cpu.seconds / point.gpu.seconds)});
    const bool stands_in = point.generated && !std::ranges::all_of(payoff.points, &PayoffPoint::generated);
    row.emplace_back(stands_in ? "random" : "");
    if (point.size == payoff.size) row.back() = "the job";
  }
  return format_table(rows);
}

std::string with_spread(const PayoffFactor& factor) {
  return fmt::format("{} ({} to {})", marked(format_factor(factor.value), factor.extrapolated),
                     format_factor(factor.low), format_factor(factor.high));
}

std::string size_text(const std::optional<PayoffEstimate>& size) {
  return size ? marked(format_size(size->value), size->extrapolated) : "not found";
}

std::string gpu_lines(const PayoffGpu& gpu, const std::string& unit) {
  const auto sizes = [&](const std::optional<PayoffEstimate> PayoffHardware::* which) {
    return fmt::format("{} warm, {} cold, in {}", size_text(gpu.warm.*which), size_text(gpu.cold.*which),
                       unit);
  };
  return line("hardware", with_spread(gpu.warm.factor)) + line("total", with_spread(gpu.total_factor)) +
         line("overhead", fmt::format("{} a call, and {} to start", format_seconds(gpu.overhead_seconds),
                                      marked(format_seconds(gpu.start_seconds), !gpu.start_measured))) +
         line("break-even", sizes(&PayoffHardware::break_even)) +
         line("half speed",
              sizes(&PayoffHardware::half_speed_batch) +
                  (gpu.limit_factor ? "; the limit is ~" + format_factor(*gpu.limit_factor) : ""));
}

std::string fit_line(const char* path, const PayoffFit& fit) {
  if (!fit.worst_error) return "";
  return line("fit", fmt::format("{}: sizes left out are missed by {:.0f}% in the median, {:.0f}% at worst",
                                 path, 100 * *fit.median_error, 100 * *fit.worst_error));
}

std::string roofline_line(const RooflinePlace& place) {
  return line(
      "roofline",
      fmt::format(
          "{}: {:.3g} operations/s at {:.3g} a byte, {:.2g}% of its {} peak; the lowest ceiling is {}",
          place.device.is_gpu() ? "GPU" : "CPU", place.flops, place.intensity,
          100 * place.flops / place.peak_flops, to_string(place.type),
          place.bound == "link" ? "the link to the host" : place.bound));
}

}  // namespace

std::string payoff_text(const Payoff& payoff) {
  std::string text = line("job", fmt::format("{}: {}", payoff.engine, payoff.job)) +
                     line("CPU", fmt::format("{}, {} thread{}", device_name(Device::cpu()), payoff.threads,
                                             payoff.threads == 1 ? "" : "s"));
  if (payoff.gpu)
    text += line("GPU", payoff.gpu->name +
                            (payoff.gpu->predicted ? ", PREDICTED from its probe" : ", with the copies"));
  text += '\n' + points_table(payoff) + "~ is not measured, but taken from a model\n\n" +
          line("algorithm", with_spread(payoff.algorithm_factor));
  if (payoff.gpu) text += gpu_lines(*payoff.gpu, payoff.unit);
  text += fit_line("naive CPU", payoff.naive_fit) + fit_line("best CPU", payoff.cpu_fit);
  if (payoff.gpu) text += fit_line("GPU", payoff.gpu->fit);
  for (const RooflinePlace& place : payoff.roofline) text += roofline_line(place);
  text += line("check", payoff.passed ? "passed at every size" : "FAILED");
  if (!payoff.calibration.empty()) text += line("calibration", payoff.calibration.string());
  for (const std::string& note : payoff.notes) text += line("note", note);
  return text + '\n' + payoff.verdict + '\n';
}

}  // namespace headroom::tools
