// The batch that `headroom attend` and `headroom payoff attend` are given.
#pragma once

#include <string>
#include <utility>

#include "common/command.hpp"
#include "headroom/attend.hpp"

namespace headroom::cli {

struct AttendFlags {
  std::string batch;
  std::string output;
  bool pads_left = false;
  bool backward = false;
  AttendOptions options{.check = true};
  CommonFlags common;

  /// All but the output, and those of training.
  void add_to(CLI::App& command) {
    command.add_option("batch", batch,
                       "A .safetensors file with q, k, v and cu_seqlens, or seqlens if it is padded");
    command.add_flag("--causal", options.causal, "A query sees no key after its own position");
    command.add_option_function<double>(
        "--scale", [this](double scale) { options.scale = scale; },
        "The factor on the scores (default: 1/sqrt(head size))");
    command
        .add_option_function<std::pair<int, int>>(
            "--window", [this](std::pair<int, int> sides) { options.window = {sides.first, sides.second}; },
            "How many keys a query sees before and after its own position; -1 is all")
        ->delimiter(',')
        ->type_name("LEFT,RIGHT");
    command.add_option("--softcap", options.softcap, "Turn each scaled score s into C * tanh(s / C)")
        ->type_name("C");
    command.add_flag("--pads-left", pads_left, "The padding comes before each sequence, not after it");
    command.add_flag("--portable", options.portable, "Use the mma.sync kernel on a Hopper GPU too");
    common.add_to(command);
  }
};

}  // namespace headroom::cli
