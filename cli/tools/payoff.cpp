#include "headroom/payoff.hpp"

#include <algorithm>
#include <filesystem>
#include <memory>
#include <optional>

#include "attend/attend_flags.hpp"
#include "base/units.hpp"
#include "common/output.hpp"
#include "common/solve_flags.hpp"
#include "headroom/error.hpp"
#include "io/matrix/matrix_file.hpp"
#include "io/tensors/batch_file.hpp"
#include "results/tools.hpp"
#include "sweep/sweep_flags.hpp"
#include "tools/payoff/study.hpp"
#include "tools/payoff/text.hpp"

namespace headroom::cli {
namespace {

constexpr const char* kActivity = "timing";

Payoff study(SolveFlags& flags, const PayoffOptions& asked) {
  SolveOptions options = flags.options();
  options.progress = flags.common.progress(kActivity);
  if (flags.matrix.empty()) return tools::payoff_of_any({}, {}, options, asked);
  const AnyMatrix a = read_square(flags.matrix);
  const AnyMatrix b = read_right_hand_sides(flags.right_hand_sides, view_of(a));
  return tools::payoff_of_any(view_of(a), view_of(b), options, asked);
}

Payoff study(SweepFlags& flags, const PayoffOptions& asked) {
  if (flags.each || !flags.windows_text.empty())
    throw InputError("payoff times one sweep: leave out --each and --walk-forward");
  flags.output = flags.trades = flags.equity = flags.returns = "";
  flags.pick_texts.clear();
  if (!flags.shard.empty() || !flags.resume.empty() || !flags.devices.empty() || !flags.lanes.empty()) {
    flags.common.warn(
        "payoff times the whole sweep on one device, without --shard, --resume, --devices or --lanes");
  }
  flags.shard = flags.resume = "";
  const auto is_file = [](const std::string& word) {
    std::error_code unreadable;
    return std::filesystem::exists(word, unreadable);
  };
  Prices prices;
  if (!flags.files.empty() || std::ranges::any_of(flags.parameter_texts, is_file)) {
    flags.settle_files();
    prices = std::move(flags.read().front().prices);
  }
  for (const std::string& note : prices.notes) flags.common.warn(note);
  SweepOptions options = flags.options();
  options.progress = flags.common.progress(kActivity);
  return payoff(prices, flags.strategy(), flags.parameters(), options, asked);
}

Payoff study(AttendFlags& flags, const PayoffOptions& asked) {
  flags.common.apply_to(flags.options, kActivity);
  if (flags.batch.empty()) return payoff(AttendBatch{}, flags.options, asked);
  const io::BatchFile file(flags.batch, flags.pads_left);
  return io::while_unchanged(file, [&] { return payoff(file.batch(), flags.options, asked); });
}

struct StudyFlags {
  std::string budget = "20s";
  std::string predict;

  [[nodiscard]] PayoffOptions options() const {
    const bool has_unit = budget.ends_with('s') || !parse_fraction(budget);
    return {.budget = parse_seconds(has_unit ? budget : budget + 's'),
            .predict = predict.empty() ? std::nullopt : std::optional(read_probe(predict))};
  }
};

void show(const CommonFlags& common, const Payoff& result) {
  common.show("payoff", results::payoff_json(result), tools::payoff_text(result));
  if (!result.passed) throw NoAnswerError("an answer failed its check");
}

template <class Flags>
void add_engine(CLI::App& payoff_command, const char* name, const char* summary) {
  CLI::App& command = *payoff_command.add_subcommand(name, summary);
  const auto flags = std::make_shared<Flags>();
  const auto own = std::make_shared<StudyFlags>();
  command.add_option("--budget", own->budget, "The time to spend (default: 20s)");
  command.add_option("--predict", own->predict, "Predict the GPU from this file of `probe --save`")
      ->type_name("FILE");
  flags->add_to(command);
  // A command line of the engine's own works as it is.
  if (command.get_option_no_throw("--output") == nullptr) command.add_option("-o,--output", flags->output);
  for (const char* unused :
       {"--output", "--trades", "--equity", "--pick", "--each", "--walk-forward", "--expanding"}) {
    if (CLI::Option* option = command.get_option_no_throw(unused)) option->group("");
  }
  for (CLI::Option* option : command.get_options()) {
    if (option->get_group() == "Clusters") option->group("");
  }
  command.callback([flags, own] {
    if (!flags->output.empty())
      flags->common.warn("payoff only times the job, and does not write " + flags->output);
    show(flags->common, study(*flags, own->options()));
  });
}

void define_payoff(CLI::App& command) {
  add_engine<SolveFlags>(command, "solve", "Time the solve of your system, or else of random ones");
  add_engine<SweepFlags>(command, "sweep", "Time a sweep; prices or rules that are not given are generated");
  add_engine<AttendFlags>(command, "attend", "Time attention on your batch, or else on a random one");
  command.require_subcommand(0, 1);
  command.callback([&command] {
    if (command.get_subcommands().empty())
      throw InputError("name the engine: payoff solve, payoff sweep or payoff attend");
  });
}

const Command kPayoff("payoff", "Whether a GPU pays for a job, and how much of the gain is the algorithm's",
                      define_payoff);

}  // namespace
}  // namespace headroom::cli
