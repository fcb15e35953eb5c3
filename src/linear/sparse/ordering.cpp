#include "linear/sparse/ordering.hpp"

#include <algorithm>
#include <iterator>
#include <limits>

#include "headroom/error.hpp"
#include "linear/sparse/library.hpp"

namespace headroom::linear {
namespace {

// Below this, minimum degree fills no more and is found sooner.
constexpr Index kLeastDissected = 5000;

// MUMPS moves large entries onto the diagonal only when it chooses the order itself.
bool has_full_diagonal(const Compressed& a) {
  for (Index i = 0; i < a.rows; ++i) {
    if (a.at(i, i) == 0.0) return false;
  }
  return true;
}

struct Graph {
  std::vector<idx_t> starts{0};
  std::vector<idx_t> neighbours;
};

Graph graph_of(const Compressed& a, const Compressed& adjoint) {
  Graph graph;
  std::vector<idx_t> both;
  for (Index i = 0; i < a.rows; ++i) {
    both.clear();
    std::ranges::set_union(a.columns_of(i), adjoint.columns_of(i), std::back_inserter(both));
    std::ranges::remove_copy(both, std::back_inserter(graph.neighbours), i);
    graph.starts.push_back(static_cast<idx_t>(graph.neighbours.size()));
  }
  return graph;
}

}  // namespace

std::vector<int> elimination_order(const Compressed& a, const Compressed& adjoint) {
  const bool fits_metis = a.entries() < std::numeric_limits<idx_t>::max() / 2;
  if (a.rows < kLeastDissected || a.entries() == a.rows || !fits_metis || !has_full_diagonal(a)) return {};
  Graph graph = graph_of(a, adjoint);
  auto n = static_cast<idx_t>(a.rows);
  std::vector<idx_t> unknowns(n);
  std::vector<idx_t> turns(n);
  const auto dissect = sparse_library().nested_dissection;
  const auto lock = lock_sparse_library();
  if (dissect(&n, graph.starts.data(), graph.neighbours.data(), nullptr, nullptr, unknowns.data(),
              turns.data()) != METIS_OK) {
    throw MachineError("too little memory for METIS to order the matrix");
  }
  std::vector<int> order(n);
  std::ranges::transform(turns, order.begin(), [](idx_t turn) { return static_cast<int>(turn + 1); });
  return order;
}

}  // namespace headroom::linear
