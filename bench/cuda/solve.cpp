// The GPU solver beside cuSOLVER, with the system already on the device.
#include "headroom/solve.hpp"

#include <fmt/format.h>

#include <limits>

#include "cuda/cusolver_peers.hpp"
#include "cuda/solve_system.hpp"
#include "linear/dense/variants.hpp"
#include "runtime/cuda/calls.hpp"
#include "runtime/memory/gpu_memory_gauge.hpp"
#include "solve_rows.hpp"

namespace headroom::bench {
namespace {

// cuSOLVER's mixed solver indexes with 32 bits.
constexpr std::int64_t kLargestMixedOrder = 46340;

class Comparison : GpuSystem {
 public:
  Comparison(std::int64_t n, const Settings& settings, const Record& record)
      : GpuSystem(n, settings.device), settings_(settings), record_(record) {}

  void run() {
    if (begin("uniform")) {
      fill_uniform(a.view(), 1);
      against_lu();
      add_ours("headroom, no look-ahead",
               {.smallest_look_ahead_order = std::numeric_limits<std::int64_t>::max()});
    }
    if (begin("dominant")) {
      fill_uniform(a.view(), 1, static_cast<double>(a.rows()));
      against_lu();
    }
    if (begin("needs-fp64")) {
      fill(linear::Spectrum::kGeometric, 1e12);
      against_lu();
    }
    if (begin("positive-definite")) {
      fill(linear::Spectrum::kArithmetic, 1e4, true);
      record_(
          row(family_, "cuSOLVER FP64 Cholesky", time_cusolver_cholesky(a, b, x, settings_.runs).seconds));
      add_ours("headroom");
    }
    if (begin("from-host")) {
      fill_uniform(a.view(), 1);
      from_host();
    }
  }

 private:
  bool begin(const std::string& family) {
    family_ = family;
    return settings_.wants(family);
  }

  [[nodiscard]] double matrix_bytes() const {
    return sizeof(double) * static_cast<double>(a.rows() * a.rows());
  }

  Row time_ours(const char* method, const Matrix& matrix) {
    SolveInfo info;
    double seconds = 0;
    const std::size_t peak = peak_gpu_bytes_of(settings_.device.index, [&] {
      seconds = median_seconds(
          settings_.runs, [&] { info = solve_into(matrix, b, x.view()); },
          [&] { fill_uniform(x.view(), 3); });
    });
    return row(family_, method, seconds,
               fmt::format("{}; memory {:.3f} A", describe_attempts(info),
                           static_cast<double>(peak) / matrix_bytes()));
  }

  void add_ours(const char* method, const linear::Variants& variants = {}) {
    linear::variants() = variants;
    record_(time_ours(method, a));
    linear::variants() = {};
  }

  void against_lu() {
    record_(row(family_, "cuSOLVER FP64", time_cusolver_fp64(a, b, x, settings_.runs).seconds));
    if (a.rows() <= kLargestMixedOrder) {
      const PeerTiming mixed = time_cusolver_mixed(a, b, x, settings_.runs);
      record_(row(family_, "cuSOLVER FP16 + GMRES", mixed.seconds, describe_peer_steps(mixed.steps)));
    }
    add_ours("headroom");
  }

  void from_host() {
    const Row resident = time_ours("headroom, A on the GPU", a);
    record_(resident);
    Row uploaded = time_ours("headroom, A in pageable host memory", a.to(Device::cpu()));
    uploaded.detail += fmt::format("; the extra time is {:.1f} GB/s",
                                   matrix_bytes() / (uploaded.seconds - resident.seconds) / 1e9);
    record_(uploaded);
  }

  const Settings& settings_;
  const Record& record_;
  std::string family_;
};

void run(const Settings& settings, const Record& record) {
  const cuda::DeviceScope scope(settings.device.index);
  for (const std::int64_t n :
       settings.sizes.empty() ? std::vector<std::int64_t>{8192, 16384, 32768} : settings.sizes) {
    Comparison(n, settings, record).run();
  }
}

const Benchmark kSolve("solve", Device::Kind::kGpu, run);

}  // namespace
}  // namespace headroom::bench
