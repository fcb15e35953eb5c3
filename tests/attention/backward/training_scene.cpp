#include "attention/backward/training_scene.hpp"

#include <map>

#include "attention/backward/check.hpp"
#include "attention/forward/backends.hpp"
#include "base/random.hpp"

namespace headroom::attention {

TrainingScene::TrainingScene(const SceneShape& shape, const Wanted& wanted)
    : scene(shape), d_out_(scene.out_), dq_(scene.q_), dk_(scene.k_), dv_(scene.v_), d_sinks_(scene.sinks_) {
  const std::int64_t tokens = token_count(d_out_.shape);
  if (wanted.through_lse) d_lse_.resize(tokens * shape.heads);
  std::uint64_t position = 0;
  const auto draw = [&] { return static_cast<float>(1.8 * random_uniform(shape.seed + 1000, position++)); };
  for (int sequence = 0; sequence < std::ssize(shape.queries); ++sequence) {
    for (int row = 0; row < shape.queries[sequence] * shape.heads; ++row) {
      const Scene::Place place = scene.place_of_query(sequence, row / shape.heads);
      void* d_out = scene.head_at(d_out_, place, row % shape.heads);
      for (int d = 0; d < shape.value_dim; ++d) store_element(shape.type, d_out, d, draw());
      if (wanted.through_lse)
        d_lse_[row % shape.heads * tokens + place.entry * d_out_.shape.tokens + place.token] = draw();
    }
  }
  if (shape.mask.pattern != Pattern::kNone && shape.mask.bias_type)
    allocate_bias_gradient(wanted.bias_axes.value_or(shape.mask.axes));
}

void TrainingScene::allocate_bias_gradient(const std::string& axes) {
  const std::map<char, std::int64_t> whole{
      {'s', dq_.shape.entries}, {'h', dq_.shape.heads}, {'q', dq_.shape.tokens}, {'k', dk_.shape.tokens}};
  std::map<char, std::int64_t> strides;
  std::int64_t count = 1;
  for (const char axis : std::string(axes.rbegin(), axes.rend())) {
    strides[axis] = count;
    count *= std::max<std::int64_t>(whole.at(axis), 1);
  }
  d_bias_ = {nullptr, strides['s'], strides['h'], strides['q'], strides['k']};
  d_bias_bytes_.resize((count + 1) * entry_bytes(scene.mask_));
}

BackwardTensors TrainingScene::tensors_at(Placement& locate) {
  const AttendOutput output = scene.output_at(locate);
  BiasGradient d_bias = d_bias_;
  d_bias.data = locate(d_bias_bytes_);
  return {{output.out, output.lse, d_out_.view_at(locate), locate(d_lse_)},
          {dq_.view_at(locate), dk_.view_at(locate), dv_.view_at(locate), d_bias, locate(d_sinks_)}};
}

BackwardTensors TrainingScene::tensors() {
  Placement host;
  return tensors_at(host);
}

void TrainingScene::poison_gradients() {
  for (auto* bytes : {&dq_.bytes, &dk_.bytes, &dv_.bytes, &d_bias_bytes_}) poison(*bytes);
  poison(std::as_writable_bytes(std::span(d_sinks_)));
}

AttendResult TrainingScene::run(const AttendOptions& options) {
  scene.run(options);
  return run_backward(options);
}

AttendResult TrainingScene::run_backward(const AttendOptions& options) {
  poison_gradients();
  Placement locate(options.device);
  const auto [upstream, gradients] = tensors_at(locate);
  const AttendResult result = attend_backward(scene.batch_at(locate), upstream, gradients, options);
  for (auto* bytes : {&dq_.bytes, &dk_.bytes, &dv_.bytes, &d_bias_bytes_}) locate.bring_back(*bytes);
  locate.bring_back(d_sinks_);
  return result;
}

bool TrainingScene::kept_to_its_gradients() const {
  const bool kept_to_bias =
      d_bias_bytes_.empty() || is_poison(std::span(d_bias_bytes_).last(entry_bytes(scene.mask_)));
  return kept_to_bias && scene.has_poisoned_gaps(dq_) && scene.has_poisoned_gaps(dk_) &&
         scene.has_poisoned_gaps(dv_);
}

testing::AssertionResult TrainingScene::is_right(const AttendOptions& options) {
  if (!kept_to_its_gradients()) return testing::AssertionFailure() << "it wrote outside its gradients";
  testing::AssertionResult result = passes(check_every_row(job(options), check_threads()));
  if (!result)
    result << "\n  seed " << scene.shape_.seed << ", dropout " << options.dropout << ": "
           << describe(scene.batch(), options);
  return result;
}

std::vector<std::byte> TrainingScene::bits() const {
  std::vector<std::byte> all;
  for (const auto bytes :
       {std::span(dq_.bytes), std::span(dk_.bytes), std::span(dv_.bytes), std::span(d_bias_bytes_)})
    all.insert(all.end(), bytes.begin(), bytes.end());
  const auto sinks = std::as_bytes(std::span(d_sinks_));
  all.insert(all.end(), sinks.begin(), sinks.end());
  return all;
}

std::vector<float> TrainingScene::real_rows() {
  const SceneShape& shape = scene.shape_;
  std::vector<float> numbers;
  const auto add = [&](Scene::Tensor& tensor, Scene::Place place) {
    for (std::int64_t i = 0; i < tensor.shape.heads * tensor.shape.dim; ++i)
      numbers.push_back(load_element(shape.type,
                                     scene.head_at(tensor, place, static_cast<int>(i / tensor.shape.dim)),
                                     i % tensor.shape.dim));
  };
  for (int sequence = 0; sequence < std::ssize(shape.queries); ++sequence) {
    for (int query = 0; query < shape.queries[sequence]; ++query)
      add(dq_, scene.place_of_query(sequence, query));
    for (int key = 0; key < shape.keys[sequence]; ++key) {
      for (Scene::Tensor* tensor : {&dk_, &dv_}) add(*tensor, scene.place_of_key(sequence, key));
    }
  }
  return numbers;
}

}  // namespace headroom::attention
