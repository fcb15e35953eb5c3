#include "backtest/planning/comparisons.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <vector>

#include "backtest/signals/plan.hpp"
#include "backtest/tile.hpp"

namespace headroom::backtest {

int Comparisons::Side::rank(int series) {
  const auto at = static_cast<std::size_t>(series);
  if (at >= ranks_.size()) ranks_.resize(at + 1, -1);
  if (ranks_[at] < 0) {
    ranks_[at] = static_cast<int>(members_.size());
    members_.push_back(series);
  }
  return ranks_[at];
}

int Comparisons::Side::member(int group, int place) const {
  const int rank = (group * kBlockSide) + place;
  return members_[std::min(static_cast<std::size_t>(rank), members_.size() - 1)];
}

int Comparisons::plane(int left, int upper, int right) {
  const int row = left_.rank(left);
  if (kind_ == Block::Kind::kEdges) upper_.rank(upper);
  const int column = right_.rank(right);
  const int index = block({row / kBlockSide, column / kBlockSide});
  return (index * kBlockPlanes) + ((row % kBlockSide) * kRowPlanes) + ((column % kBlockSide) * 2);
}

int Comparisons::block(Groups groups) {
  if (groups != last_groups_) {
    const std::int64_t key = (std::int64_t{groups.first} << 32) | groups.second;
    const auto [entry, is_new] = known_.try_emplace(key, *block_count_);
    if (is_new) blocks_.emplace_back(groups, (*block_count_)++);
    last_groups_ = groups;
    last_block_ = entry->second;
  }
  return last_block_;
}

void Comparisons::append_to(std::vector<Block>& blocks) const {
  constexpr int kSquare = 4;
  static_assert(kSquare * kSquare == kNeighbourBlocks);
  auto order = blocks_;
  std::ranges::sort(order, {}, [](const auto& block) {
    return std::tuple(block.first.first / kSquare, block.first.second / kSquare, block.second);
  });
  for (const auto& [groups, index] : order) {
    Block& block = blocks.emplace_back(Block{.index = index, .kind = kind_});
    for (int place = 0; place < kBlockSide; ++place) {
      block.left[place] = left_.member(groups.first, place);
      block.upper[place] = (kind_ == Block::Kind::kEdges ? upper_ : left_).member(groups.first, place);
      block.right[place] = right_.member(groups.second, place);
    }
  }
}

}  // namespace headroom::backtest
