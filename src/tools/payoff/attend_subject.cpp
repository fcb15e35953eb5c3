#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>

#include "attention/common/generate.hpp"
#include "attention/cost.hpp"
#include "attention/forward/check.hpp"
#include "attention/forward/naive.hpp"
#include "attention/forward/validation.hpp"
#include "base/stopwatch.hpp"
#include "headroom/error.hpp"
#include "runtime/memory/staging.hpp"
#include "tools/payoff/subject.hpp"

namespace headroom::tools {
namespace {

using Indices = std::vector<std::int32_t>;

/// The start of one side of a batch: `reach` sequences, whose fraction is a share of the last one's tokens.
struct Side {
  Indices offsets;
  Indices lengths;
  int entries = 1;
  int tokens = 0;

  Side(const attention::Packing& whole, double reach) {
    const int last = static_cast<int>(std::ceil(reach)) - 1;
    const attention::Span real = attention::real_tokens(whole, last);
    const auto kept = static_cast<int>(std::ceil((reach - last) * real.size()));
    tokens = whole.is_packed || last == 0 ? real.begin + kept : whole.tokens;
    if (whole.is_packed) {
      offsets.assign(whole.offsets, whole.offsets + last + 1);
      offsets.push_back(tokens);
      if (whole.lengths == nullptr) return;
    } else {
      entries = last + 1;
    }
    for (int sequence = 0; sequence < last; ++sequence)
      lengths.push_back(attention::real_tokens(whole, sequence).size());
    lengths.push_back(kept);
  }

  void cut(attention::Heads& view) const {
    view.entries = entries;
    view.tokens = tokens;
  }

  [[nodiscard]] std::vector<int> spans() const {
    std::vector<int> spans(offsets.size() - 1);
    for (std::size_t i = 0; i < spans.size(); ++i) spans[i] = offsets[i + 1] - offsets[i];
    return spans;
  }
};

struct Part {
  Side queries;
  Side keys;

  Part(const AttendBatch& whole, double reach)
      : queries(attention::schedule_of(whole).queries, reach),
        keys(attention::schedule_of(whole).keys, reach) {}

  [[nodiscard]] AttendBatch of(AttendBatch batch) const {
    queries.cut(batch.q);
    keys.cut(batch.k);
    keys.cut(batch.v);
    batch.cu_seqlens_q = queries.offsets;
    batch.cu_seqlens_k = keys.offsets;
    batch.seqlens_q = queries.lengths;
    batch.seqlens_k = keys.lengths;
    if (std::ssize(batch.alibi_slopes) > batch.q.heads)
      batch.alibi_slopes = batch.alibi_slopes.first(attention::sequence_count(batch) * batch.q.heads);
    return batch;
  }
};

class AttendSubject final : public Subject {
 public:
  AttendSubject(const AttendBatch& batch, AttendOptions options, Execution execution)
      : whole_(batch), options_(std::move(options)), execution_(std::move(execution)) {
    options_.check = false;
    if (batch.cu_seqlens_q.empty() && batch.q.data == nullptr && batch.q.heads == 0) {
      shape_a_random_batch();
    } else {
      attention::validate(batch, options_.window);
    }
    // The time of neither follows from the size of a part.
    if (batch.mask.data != nullptr) throw InputError("payoff does not take a batch with a mask or a bias");
    if (!batch.block_table.empty()) throw InputError("payoff does not take a batch with a block table");
    plan_parts();
  }

  [[nodiscard]] Outline outline() const override {
    Outline outline{.model = &attention::kCostModel, .unit = "operations", .largest_size = 1e18};
    for (const auto& entry : parts_) outline.sizes.push_back(entry.first);
    if (!is_generated()) outline.job_size = outline.sizes.back();
    outline.is_standard = is_generated() && !options_.portable && options_.softcap == 0 &&
                          options_.window.left < 0 && options_.window.right < 0;
    return outline;
  }

  [[nodiscard]] Rung rung(double size) const override {
    const AttendBatch batch = parts_.at(size).of(whole_);
    const Work work = attention::work_of(batch, options_);
    return {.words = fmt::format("{} {}sequences, {} tokens, {} heads of size {}, {}{}",
                                 attention::sequence_count(batch), is_generated() ? "random " : "",
                                 attention::token_count(batch.q), batch.q.heads, batch.q.dim,
                                 element_name(batch.type), options_.causal ? ", causal" : ""),
            .work = work,
            .operations = size,
            .bytes = work.terms[kMiddleOrder],
            .gpu_type = batch.type == ElementType::kBFloat16 ? ProductType::kBf16 : ProductType::kFp16};
  }

  [[nodiscard]] std::vector<FitTerm> terms(Path path, double size) const override {
    const attention::AttendSize bytes{
        .query_bytes = bytes_at(size, &Part::queries, whole_.q),
        .key_bytes = bytes_at(size, &Part::keys, whole_.k),
        .value_bytes = bytes_at(size, &Part::keys, whole_.v),
        .output_bytes = bytes_at(size, &Part::queries, attention::packed_output(whole_, nullptr))};
    const Work work = attention::attend_work(bytes);
    std::vector<FitTerm> terms{{"operations", size}, {"bytes", work.terms[kMiddleOrder]}, {"1", 1}};
    if (path != Path::kGpu) return terms;
    terms.push_back({"small copies", work.terms[kSmallCopies]});
    double staged = 0;
    double first_stages = 0;
    for (const double copy : {bytes.query_bytes, bytes.key_bytes, bytes.value_bytes, bytes.output_bytes}) {
      staged += copy < kSmallestStagedCopy ? 0 : 1;
      first_stages += std::min<double>(copy, kStageBytes);
    }
    terms.push_back({"staged copies", staged});
    terms.push_back({"first stages", first_stages});
    return terms;
  }

  void prepare(double size) override {
    const Part& part = parts_.at(size);
    answer_.reset();
    batch_ = is_generated()
                 ? random_.emplace(attention::BatchShape{.seqlens_q = part.queries.spans()}).batch()
                 : part.of(whole_);
    answer_.emplace(batch_);
  }

  double time(Path path) override {
    const AttendOptions options = sent_along(path, options_, execution_);
    if (path != Path::kNaive) return attend(batch_, answer_->output(), options).seconds.value();
    const Stopwatch stopwatch;
    attention::naive_attend(batch_, answer_->output(), options);
    return stopwatch.seconds();
  }

  bool check(Path /*path*/) override {
    const attention::Job job = attention::make_job(batch_, answer_->output(), options_);
    const bool passed = attention::check_sample(job, execution_.threads).passed;
    std::ranges::fill(answer_->out(), std::byte{});
    return passed;
  }

  [[nodiscard]] bool is_generated() const override { return !random_offsets_.empty(); }

 private:
  // Sets only the batch's shape. The data of each size is generated when its turn comes.
  void shape_a_random_batch() {
    const attention::BatchShape shape{.seqlens_q = attention::random_lengths(256, 64, 1024)};
    random_offsets_.resize(shape.seqlens_q.size() + 1);
    std::partial_sum(shape.seqlens_q.begin(), shape.seqlens_q.end(), random_offsets_.begin() + 1);
    const attention::Heads heads{.tokens = random_offsets_.back(), .heads = shape.heads, .dim = shape.dim};
    whole_ = {.type = shape.type, .q = heads, .k = heads, .v = heads, .cu_seqlens_q = random_offsets_};
  }

  [[nodiscard]] double operations(const AttendBatch& batch) const {
    return attention::count_operations(batch, options_.causal, options_.window);
  }

  void plan_parts() {
    // This leaves three sizes with small copies, so that a fit without one of them still has that term.
    constexpr double kFewOperations = 5e7;
    const double total = operations(whole_);
    if (total == 0) throw InputError("no query of this batch sees a key, so there is nothing to time");
    const auto sequences = static_cast<double>(attention::sequence_count(whole_));
    parts_.try_emplace(total, whole_, sequences);
    for (const double wanted : spaced_sizes(std::clamp(kFewOperations, total / 16384, total / 32), total)) {
      double short_of = 0;
      double reach = sequences;
      for (int step = 0; step < 40; ++step) {
        const double middle = (short_of + reach) / 2;
        (operations(Part(whole_, middle).of(whole_)) < wanted ? short_of : reach) = middle;
      }
      Part part(whole_, reach);
      const double size = operations(part.of(whole_));
      parts_.try_emplace(size, std::move(part));
    }
  }

  /// Interpolates between the ladder's sizes, and scales in proportion beyond its ends.
  [[nodiscard]] double bytes_at(double size, Side Part::* side, const attention::Heads& tensor) const {
    const auto token_bytes = static_cast<double>(tensor.heads * tensor.dim * element_bytes(whole_.type));
    const auto bytes = [&](const auto& entry) {
      const Side& part = entry->second.*side;
      return token_bytes * part.entries * part.tokens;
    };
    const auto above = parts_.lower_bound(size);
    if (above == parts_.begin()) return bytes(above) * size / above->first;
    const auto below = std::prev(above);
    if (above == parts_.end()) return bytes(below) * size / below->first;
    return std::lerp(bytes(below), bytes(above), (size - below->first) / (above->first - below->first));
  }

  AttendBatch whole_;
  AttendOptions options_;
  Execution execution_;
  Indices random_offsets_;
  std::map<double, Part> parts_;
  std::optional<attention::RandomBatch> random_;
  AttendBatch batch_;
  std::optional<attention::OutputBuffer> answer_;
};

}  // namespace

std::unique_ptr<Subject> attend_subject(const AttendBatch& batch, const AttendOptions& options,
                                        const Execution& execution) {
  return std::make_unique<AttendSubject>(batch, options, execution);
}

}  // namespace headroom::tools
