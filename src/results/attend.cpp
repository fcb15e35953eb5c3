#include "results/attend.hpp"

#include "attention/cost.hpp"
#include "attention/forward/job.hpp"

namespace headroom::results {

Json attend_json(const AttendBatch& batch, const AttendResult& result, double operations,
                 const std::optional<AttendResult>& backward) {
  const AttendCheck check = result.check.value_or(AttendCheck{});
  const double seconds = result.seconds.value_or(0);
  const double kernel_seconds = result.kernel_seconds.value_or(0);
  Json object = result_json(result.device, seconds,
                            {{"passed", check.passed},
                             {"rows", check.rows},
                             {"error", check.error},
                             {"bound", check.bound},
                             {"lse_error", check.lse_error},
                             {"lse_bound", check.lse_bound}});
  object.update({{"sequences", attention::sequence_count(batch)},
                 {"tokens", attention::token_count(batch.q)},
                 {"tflops", operations / 1e12 / seconds},
                 {"kernel_seconds", kernel_seconds},
                 {"kernel_tflops", operations / 1e12 / kernel_seconds},
                 {"method", result.method},
                 {"fallback", text_or_null(result.fallback)}});
  if (!result.device_reason.empty()) object["device_reason"] = result.device_reason;
  if (backward) {
    Json& own = object["backward"] =
        attend_json(batch, *backward, attention::kBackwardOperations * operations);
    for (const char* field : {"format_version", "sequences", "tokens"}) own.erase(field);
    for (const char* field : {"lse_error", "lse_bound"}) own["check"].erase(field);
  }
  return object;
}

}  // namespace headroom::results
