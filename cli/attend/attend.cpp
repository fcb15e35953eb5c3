#include "headroom/attend.hpp"

#include <fmt/format.h>

#include <memory>
#include <string>

#include "attend/attend_flags.hpp"
#include "attention/common/generate.hpp"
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

struct Summary {
  const AttendBatch& batch;
  const AttendResult& result;
  const AttendOptions& options;
  AttendCheck check = result.check.value_or(AttendCheck{});
  double seconds = result.seconds.value_or(0);
  double kernel_seconds = result.kernel_seconds.value_or(0);
  double operations = attention::count_operations(batch, options.causal, options.window);
  std::int64_t sequences = attention::sequence_count(batch);
  std::int64_t tokens = attention::token_count(batch.q);

  [[nodiscard]] Json json() const { return results::attend_json(batch, result, operations); }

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
    return words;
  }

  [[nodiscard]] std::string text() const {
    const std::string copies =
        result.device.is_gpu() ? fmt::format("; {} with the copies", format_seconds(seconds)) : "";
    const std::string why = result.device_reason.empty() ? "" : "why     " + result.device_reason + '\n';
    return fmt::format(
        "batch   {} sequences, {} tokens, {} heads on {} of size {}, {}\n"
        "device  {}, {}\n{}"
        "time    {}, {:.3g} TFLOP/s{}\n"
        "check   {}: error {:.2g}, bound {:.2g}, in the worst of {} rows against FP64\n",
        sequences, tokens, batch.q.heads, batch.k.heads, batch.q.dim, settings(), describe(result.device),
        result.method, why, format_seconds(kernel_seconds), operations / 1e12 / kernel_seconds, copies,
        check.passed ? "passed" : "FAILED", check.error, check.bound, check.rows);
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
  const io::BatchFile file(flags.batch, flags.pads_left);
  const AttendBatch& batch = file.batch();
  const attention::OutputBuffer answer(batch);
  const AttendResult result =
      io::while_unchanged(file, [&] { return attend(batch, answer.output(), flags.options); });
  warn_of_surprises(flags.common, batch, result);
  const Summary summary{.batch = batch, .result = result, .options = flags.options};
  if (summary.check.passed && !flags.output.empty()) {
    file.write_answer(flags.output, answer.output());
  }
  flags.common.json ? print_json(summary.json()) : print(summary.text());
  flags.common.write_report("attend", summary.json());
  if (!summary.check.passed) throw NoAnswerError("the answer failed its check, so nothing was written");
}

void define_attend(CLI::App& command) {
  const auto flags = std::make_shared<AttendFlags>();
  flags->add_to(command);
  command.get_option("batch")->required();
  names_output(command, command.add_option("-o,--output", flags->output,
                                           "Write out and lse to this .safetensors file"));
  command.callback([flags] { run_attend(*flags); });
}

const Command kAttend("attend", "Attention on a batch of sequences of any lengths", define_attend);

}  // namespace
}  // namespace headroom::cli
