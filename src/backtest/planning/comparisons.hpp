// Packs the series that one comparison of a rule takes into blocks, each distinct pair once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

#include "backtest/signals/plan.hpp"

namespace headroom::backtest {

class Comparisons {
 public:
  /// New blocks take their index from `block_count`, which all comparisons of a plan share.
  Comparisons(int& block_count, Block::Kind kind) : block_count_(&block_count), kind_(kind) {}

  /// The plane on which `left` is above `right`; the next one says that it is below.
  int plane(int left, int upper, int right);

  [[nodiscard]] Block::Kind kind() const { return kind_; }

  /// Appends the blocks, in an order that keeps those with common series together.
  void append_to(std::vector<Block>& blocks) const;

 private:
  /// The series on one side, numbered as they first appear, in groups of kBlockSide.
  class Side {
   public:
    int rank(int series);
    [[nodiscard]] int member(int group, int place) const;

   private:
    std::vector<int> ranks_;
    std::vector<int> members_;
  };

  using Groups = std::pair<int, int>;

  int block(Groups groups);

  int* block_count_;
  Block::Kind kind_;
  Side left_;
  Side upper_;
  Side right_;
  std::vector<std::pair<Groups, int>> blocks_;
  std::unordered_map<std::int64_t, int> known_;
  Groups last_groups_{-1, -1};
  int last_block_ = 0;
};

}  // namespace headroom::backtest
