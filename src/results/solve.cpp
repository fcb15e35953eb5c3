#include "results/solve.hpp"

#include "linear/dense/cpu/kernels.hpp"

namespace headroom::results {

Json solve_info_json(const SparseSolveInfo& info) {
  Json object{{"storage", to_string(info.storage)},
              {"factor", to_string(info.factor)},
              {"refine", to_string(info.refine)},
              {"iterations", info.iterations},
              {"backward_error", info.backward_error},
              {"componentwise_error", info.componentwise_error},
              {"singular", info.singular},
              {"condition_estimate", value_or_null(info.condition_estimate)},
              {"forward_error_bound", value_or_null(info.forward_error_bound)},
              {"attempts", Json::array()}};
  for (const Attempt& attempt : info.attempts) {
    object["attempts"].push_back({{"factor", to_string(attempt.factor)},
                                  {"decomposition", to_string(attempt.decomposition)},
                                  {"refine", to_string(attempt.refine)},
                                  {"reason", attempt.reason},
                                  {"outcome", attempt.outcome},
                                  {"accepted", attempt.accepted},
                                  {"iterations", attempt.iterations},
                                  {"predicted_iterations", attempt.predicted_iterations},
                                  {"seconds", attempt.seconds},
                                  {"residuals", attempt.residuals}});
  }
  if (!info.device_reason.empty()) object["device_reason"] = info.device_reason;
  if (!info.storage_reason.empty()) object["storage_reason"] = info.storage_reason;
  if (info.storage == Storage::kSparse) object["factor_bytes"] = info.factor_bytes;
  return object;
}

Json solve_json(const AnyView& x, const SparseSolveInfo& info, const linear::SolutionCheck& check) {
  Json object = result_json(info.device, info.seconds,
                            {{"passed", check.passed},
                             {"scaled_residual", check.scaled_residual},
                             {"tolerance", check.tolerance},
                             {"componentwise_error", check.componentwise_error},
                             {"componentwise_tolerance", check.componentwise_tolerance},
                             {"columns", check.columns}});
  object.update({{"n", x.rows}, {"right_hand_sides", x.columns}, {"type", x.type.name()}});
  object.update(solve_info_json(info));
  if (!info.device.is_gpu()) object["blas"] = linear::describe_blas();
  return object;
}

Json lstsq_info_json(const LstsqInfo& info) {
  return {{"method", info.method},
          {"iterations", info.iterations},
          {"rank", info.rank},
          {"backward_error", info.backward_error}};
}

}  // namespace headroom::results
