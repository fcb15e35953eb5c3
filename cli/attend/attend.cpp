#include "headroom/attend.hpp"

#include <fmt/format.h>

#include <limits>
#include <memory>
#include <optional>
#include <string>

#include "attend/attend_flags.hpp"
#include "attention/backward/gradient_buffer.hpp"
#include "attention/common/generate.hpp"
#include "attention/cost.hpp"
#include "attention/forward/job.hpp"
#include "base/units.hpp"
#include "common/output.hpp"
#include "common/same_file.hpp"
#include "headroom/error.hpp"
#include "io/bytes/output_file.hpp"
#include "io/tensors/batch_file.hpp"
#include "results/attend.hpp"

namespace headroom::cli {
namespace {

std::string time_and_check(const AttendResult& result, double operations) {
  const AttendCheck check = result.check.value_or(AttendCheck{});
  const double kernel_seconds = result.kernel_seconds.value_or(0);
  const std::string copies =
      result.device.is_gpu() ? fmt::format("; {} with the copies", format_seconds(result.seconds.value_or(0)))
                             : "";
  return fmt::format(
      "time    {}, {:.3g} TFLOP/s{}\n"
      "check   {}: error {:.2g}, bound {:.2g}, in the worst of {} rows against FP64\n",
      format_seconds(kernel_seconds), operations / 1e12 / kernel_seconds, copies,
      check.passed ? "passed" : "FAILED", check.error, check.bound, check.rows);
}

struct Summary {
  const AttendBatch& batch;
  const AttendResult& result;
  const AttendOptions& options;
  std::optional<AttendResult> backward;
  AttendCheck check = result.check.value_or(AttendCheck{});
  double operations = attention::count_operations(batch, options.causal, options.window);
  std::int64_t sequences = attention::sequence_count(batch);
  std::int64_t tokens = attention::token_count(batch.q);

  [[nodiscard]] Json json() const { return results::attend_json(batch, result, operations, backward); }

  [[nodiscard]] bool passed() const {
    return check.passed && (!backward || backward->check.value_or(AttendCheck{}).passed);
  }

  [[nodiscard]] std::string settings() const {
    std::string words(element_name(batch.type));
    if (batch.v.dim != batch.q.dim) words += fmt::format(", values of size {}", batch.v.dim);
    if (!batch.block_table.empty()) words += fmt::format(", pages of {}", batch.k.tokens);
    if (!batch.seqlens_q.empty() || (!batch.seqlens_k.empty() && batch.block_table.empty())) {
      words += batch.pads_left ? ", padded on the left" : ", padded on the right";
    }
    if (batch.mask.data != nullptr) words += batch.mask.bias_type ? ", a bias" : ", a mask";
    if (!batch.alibi_slopes.empty()) words += ", ALiBi";
    if (!batch.sinks.empty()) words += ", sinks";
    if (options.causal) words += ", causal";
    if (options.window.left >= 0 || options.window.right >= 0) {
      words += fmt::format(", window {},{}", options.window.left, options.window.right);
    }
    if (options.softcap != 0) words += fmt::format(", softcap {}", options.softcap);
    if (options.dropout != 0) words += fmt::format(", dropout {}", options.dropout);
    return words;
  }

  [[nodiscard]] std::string text() const {
    const std::string why = result.device_reason.empty() ? "" : "why     " + result.device_reason + '\n';
    std::string lines =
        fmt::format("batch   {} sequences, {} tokens, {} heads on {} of size {}, {}\ndevice  {}, {}\n{}",
                    sequences, tokens, batch.q.heads, batch.k.heads, batch.q.dim, settings(),
                    describe(result.device), result.method, why);
    lines += time_and_check(result, operations);
    if (!backward) return lines;
    return lines +
           fmt::format("then    the backward pass on {}, {}\n", to_string(backward->device),
                       backward->method) +
           time_and_check(*backward, attention::kBackwardOperations * operations);
  }
};

void warn_of_surprises(const CommonFlags& common, const AttendBatch& batch, const AttendResult& result) {
  if (!result.fallback.empty()) common.warn("ran on the CPU: " + result.fallback);
  if (batch.cu_seqlens_q.empty()) return;
  if (const std::int64_t spare = batch.q.tokens - batch.cu_seqlens_q.back(); spare > 0) {
    common.warn(fmt::format("{} tokens of q lie after the last offset; their output is zero", spare));
  }
}

void require_output(const AttendFlags& flags) {
  require_spared(flags.batch, "the batch", flags.output);
  require_fitting_name(flags.output, ".safetensors", "attend writes a .safetensors file");
  io::require_writable(flags.output);
}

void run_attend(AttendFlags& flags) {
  flags.common.apply_to(flags.options, "attending");
  if (!flags.output.empty()) require_output(flags);
  io::BatchFile file(flags.batch, flags.pads_left);
  const AttendBatch& batch = file.batch();
  const attention::OutputBuffer answer(batch);
  const AttendUpstream upstream = flags.backward ? file.read_upstream(answer.output()) : AttendUpstream{};
  const AttendResult result =
      io::while_unchanged(file, [&] { return attend(batch, answer.output(), flags.options); });
  warn_of_surprises(flags.common, batch, result);
  Summary summary{.batch = batch, .result = result, .options = flags.options};
  std::optional<attention::GradientBuffer> room;
  if (flags.backward && summary.passed()) {
    const AttendGradients& gradients = room.emplace(batch).gradients();
    summary.backward =
        io::while_unchanged(file, [&] { return attend_backward(batch, upstream, gradients, flags.options); });
  }
  if (summary.passed() && !flags.output.empty())
    file.write_answer(flags.output, answer.output(), room ? &room->gradients() : nullptr);
  flags.common.json ? print_json(summary.json()) : print(summary.text());
  flags.common.write_report("attend", summary.json());
  if (!summary.passed()) throw NoAnswerError("the answer failed its check, so nothing was written");
}

void define_attend(CLI::App& command) {
  const auto flags = std::make_shared<AttendFlags>();
  flags->add_to(command);
  command.get_option("batch")->required();
  command.add_flag("--backward", flags->backward, "Also compute the gradients, from the batch's d_out");
  command.add_option("--dropout", flags->options.dropout, "The chance that a weight is set to 0")
      ->type_name("P");
  command.add_option("--dropout-seed", flags->options.dropout_seed, "Decides which weights those are")
      ->check(CLI::Range(std::int64_t{0}, std::numeric_limits<std::int64_t>::max()));
  names_output(command, command.add_option("-o,--output", flags->output,
                                           "Write out, lse and any gradients to this .safetensors file"));
  command.callback([flags] { run_attend(*flags); });
}

const Command kAttend("attend", "Attention on a batch of sequences of any lengths", define_attend);

}  // namespace
}  // namespace headroom::cli
