#include "headroom/probe.hpp"

#include <fmt/format.h>

#include "ceilings/text.hpp"
#include "ceilings/types.hpp"
#include "common/command.hpp"
#include "common/output.hpp"
#include "headroom/error.hpp"
#include "io/bytes/output_file.hpp"
#include "results/probe.hpp"

namespace headroom::cli {
namespace {

struct ProbeFlags {
  CommonFlags common;
  std::vector<std::string> types;
  std::optional<std::string> save;
  std::optional<std::string> compare;
};

ProbeOptions options_of(const ProbeFlags& flags) {
  ProbeOptions options{.device = Device::parse(flags.common.device),
                       .threads = flags.common.threads,
                       .progress = flags.common.progress("probing")};
  for (const std::string& name : flags.types) options.types.push_back(ceilings::parse_product_type(name));
  return options;
}

void require_success(const Probe& result) {
  if (!result.passed)
    throw NoAnswerError("an answer failed its check: this machine may compute wrongly under load");
  for (const GpuProbe& gpu : result.gpus) {
    if (gpu.failures.empty()) continue;
    throw MachineError(fmt::format("the probe of gpu:{} is incomplete: {}", gpu.index, gpu.failures.front()));
  }
}

void run_probe(const ProbeFlags& flags) {
  const std::optional<Probe> before =
      flags.compare ? std::optional(read_probe(*flags.compare)) : std::nullopt;
  if (flags.save) io::require_writable(*flags.save);
  const Probe result = probe(options_of(flags));
  const Json json = results::probe_json(result, before ? &*before : nullptr);
  flags.common.json ? print_json(json) : print(ceilings::format_probe(result));
  if (before) {
    const ProbeComparison comparison = compare_probes(*before, result);
    if (!flags.common.json) print('\n' + ceilings::format_comparison(comparison));
    for (const std::string& warning : comparison.warnings) flags.common.warn(warning);
  }
  if (flags.save) write_probe(*flags.save, result);
  flags.common.write_report("probe", json);
  require_success(result);
}

void define_probe(CLI::App& command) {
  const auto flags = std::make_shared<ProbeFlags>();
  names_output(command,
               command.add_option("--save", flags->save, "Write the result as JSON, for --compare or payoff"))
      ->type_name("FILE");
  command
      .add_option("--compare", flags->compare,
                  "Show the gains since that saved result, and whether any bit changed")
      ->type_name("FILE");
  command
      .add_option("--types", flags->types,
                  "Only these products on the GPUs: fp64,fp32,tf32,fp16,bf16,fp8,int8")
      ->delimiter(',');
  flags->common.add_to(command);
  command.remove_option(command.get_option("--sms"));
  command.get_option("--device")
      ->description("Beside the CPU: every GPU (auto), none (cpu), or one (gpu, gpu:N)");
  command.callback([flags] { run_probe(*flags); });
}

const Command kProbe("probe", "Measure what the CPU and each GPU can do, and whether a GPU's rate is capped",
                     define_probe);

}  // namespace
}  // namespace headroom::cli
