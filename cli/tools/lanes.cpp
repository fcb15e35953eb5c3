#include <fmt/format.h>

#include <map>

#include "base/table.hpp"
#include "base/units.hpp"
#include "common/command.hpp"
#include "common/output.hpp"
#include "headroom/error.hpp"
#include "results/tools.hpp"

namespace headroom::cli {
namespace {

struct LanesFlags {
  CommonFlags common;
  tools::LaneStudyOptions study;
  std::string split = "standard";
  std::string target;
};

const std::map<std::string, Split> kSplits{
    {"standard", Split::kStandard}, {"fine", Split::kFine}, {"large-clusters", Split::kLargeClusters}};

std::string as_text(const tools::LaneStudy& study) {
  std::vector<std::vector<std::string>> cells{{"critical job", "samples", "device median", "p99", "worst",
                                               "launch-to-sync median", "p99", "worst", "bulk lost"}};
  for (const auto& row : study.arrangements) {
    cells.push_back({row.name, std::to_string(row.samples)});
    for (const auto& [median, p99, worst, percentiles] : {row.on_device, row.launch_to_sync}) {
      for (const double seconds : {median, p99, worst}) cells.back().push_back(format_seconds(seconds));
    }
    cells.back().push_back(row.bulk_loss ? fmt::format("{:.1f}%", 100 * *row.bulk_loss) : "");
  }
  const double lost_share = 100.0 * study.critical_sms / (study.critical_sms + study.bulk_sms);
  return format_table(
             {{"device", cli::describe(study.device)},
              {"critical", study.critical},
              {"bulk", study.bulk},
              {"lanes",
               fmt::format("{} SMs ({:.1f}%) and {}{}", study.critical_sms, lost_share, study.bulk_sms,
                           study.target_met == true ? ": the smallest that meets the target" : "")},
              {"check", study.passed ? "passed" : "FAILED"}}) +
         '\n' + format_table(cells);
}

void run_lanes(LanesFlags flags) {
  flags.study.split = {.device = Device::parse(flags.common.device), .split = kSplits.at(flags.split)};
  flags.study.progress = flags.common.progress("sampling");
  if (flags.common.sms > 0) flags.study.sms = flags.common.sms;
  if (!flags.target.empty()) flags.study.target_p99 = parse_seconds(flags.target);
  const tools::LaneStudy study = tools::study_lanes(flags.study);
  flags.common.show("lanes", results::lanes_json(study), as_text(study));
  if (!study.passed) throw NoAnswerError("a job failed its check inside its lane");
  if (study.target_met == false) {
    throw NoAnswerError(
        fmt::format("no lane of up to {} SMs has a p99 within {}", study.critical_sms, flags.target));
  }
}

void define_lanes(CLI::App& command) {
  const auto flags = std::make_shared<LanesFlags>();
  command.add_option("--critical", flags->study.critical, "The urgent job")
      ->check(CLI::IsMember({"kernel", "attend"}));
  command.add_option("--bulk", flags->study.bulk, "The job beside it")
      ->check(CLI::IsMember({"kernel", "solve", "sweep"}));
  command.add_option("--split", flags->split, "How SMs are grouped")->check(CLI::IsMember(kSplits));
  command.add_option("--samples", flags->study.samples, "For each arrangement, within 5 s (default: 1000)")
      ->check(CLI::Range(1, 1'000'000));
  flags->common.add_to(command);
  command.remove_option(command.get_option("--threads"));
  command
      .add_option("--target-p99", flags->target,
                  "Find the smallest lane with this p99 from launch to sync, such as 50us")
      ->excludes(command.get_option("--sms")->description("The critical lane's SMs (default: 8)"));
  command.callback([flags] { run_lanes(*flags); });
}

const Command kLanes("lanes",
                     "Measure an urgent job's latency beside a heavy one, with and without SMs of its own",
                     define_lanes);

}  // namespace
}  // namespace headroom::cli
