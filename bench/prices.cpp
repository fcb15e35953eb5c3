// The price reader beside getline and stod, on a file like Binance's. The size is in MB.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <random>
#include <sstream>

#include "benchmark.hpp"
#include "headroom/io.hpp"
#include "io/bytes/output_file.hpp"

namespace headroom::bench {
namespace {

/// One-minute bars in a temporary file, which lives as long as this does.
class KlineFile {
 public:
  explicit KlineFile(std::int64_t megabytes)
      : path_(std::filesystem::temp_directory_path() / fmt::format("headroom-bench-{}.csv", getpid())) {
    io::OutputFile file(path_);
    file.write(
        "open_time,open,high,low,close,volume,close_time,quote_volume,count,taker_buy_volume,"
        "taker_buy_quote_volume,ignore\n");
    std::mt19937_64 random(megabytes);
    std::normal_distribution<double> step(0, 0.0008);
    std::exponential_distribution<double> traded(0.01);
    double open = 30'000;
    for (std::int64_t time = 1'577'836'800'000, bytes = 0; bytes < megabytes * 1'000'000; time += 60'000) {
      const double close = std::round(open * std::exp(step(random)) * 100) / 100;
      const double volume = traded(random);
      const std::string row =
          fmt::format("{},{:.2f},{:.2f},{:.2f},{:.2f},{:.3f},{},{:.5f},{:.0f},{:.3f},{:.5f},0\n", time, open,
                      std::max(open, close) * 1.0002, std::min(open, close) * 0.9998, close, volume,
                      time + 59'999, volume * close, 20 * volume, volume / 2, volume * close / 2);
      file.write(row);
      bytes += std::ssize(row);
      closes_.push_back(open = close);
    }
    file.commit();
  }
  KlineFile(const KlineFile&) = delete;
  KlineFile& operator=(const KlineFile&) = delete;
  ~KlineFile() { unlink(path_.c_str()); }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] const std::vector<double>& closes() const { return closes_; }

 private:
  std::filesystem::path path_;
  std::vector<double> closes_;
};

Prices read_plainly(const std::filesystem::path& path) {
  Prices prices;
  std::ifstream file(path);
  std::string line;
  std::getline(file, line);
  for (std::string cell; std::getline(file, line);) {
    std::istringstream cells(line);
    std::getline(cells, cell, ',');
    prices.time.push_back(std::stoll(cell) * 1'000'000);
    for (auto* column : {&prices.open, &prices.high, &prices.low, &prices.close, &prices.volume}) {
      std::getline(cells, cell, ',');
      column->push_back(std::stod(cell));
    }
  }
  return prices;
}

Row time_reader(const KlineFile& file, const char* method, int runs, const std::function<Prices()>& read) {
  Prices prices;
  const double seconds = median_seconds(runs, [&] { prices = read(); }, [&] { prices = {}; });
  const double megabytes = static_cast<double>(std::filesystem::file_size(file.path())) / 1e6;
  return {.problem = fmt::format("prices {:.0f} MB", megabytes),
          .method = method,
          .seconds = seconds,
          .passed = prices.close == file.closes(),
          .detail = fmt::format("{:.0f} MB/s, {} bars", megabytes / seconds, prices.close.size()),
          .figures = {{"megabytes_per_second", {megabytes / seconds}}}};
}

void run(const Settings& settings, const Record& record) {
  for (const std::int64_t size : settings.sizes.empty() ? std::vector<std::int64_t>{100} : settings.sizes) {
    const KlineFile file(size);
    record(time_reader(file, "getline and stod", settings.runs, [&] { return read_plainly(file.path()); }));
    record(time_reader(file, "headroom", settings.runs, [&] { return read_prices({file.path()}); }));
  }
}

const Benchmark kOnCpu("prices", Device::Kind::kCpu, run);

}  // namespace
}  // namespace headroom::bench
