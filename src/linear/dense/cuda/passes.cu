// Row-wise reductions of a matrix, such as GEMV and row norms, in blocks of 256 threads. In a row-major
// matrix a warp or a block owns four rows. In a column-major one a thread owns one row of one of 32 strips of
// columns, and a second launch merges the strips in order, so the result is the same on every run.
#include "linear/dense/cuda/passes.hpp"

#include "base/host_device.hpp"
#include "device/warp.cuh"
#include "linear/double_double.hpp"
#include "runtime/cuda/calls.hpp"

namespace headroom::linear::gpu {
namespace {

constexpr int kThreads = 256;
using device::kWarpSize;
constexpr int kWarps = kThreads / kWarpSize;
constexpr int kTeamRows = 4;
constexpr Index kShortestSharedRow = 2048;

struct Outputs {
  double* first;
  double* second;  ///< May be null.
  __device__ void store(Index row, double2 value) const {
    first[row] = value.x;
    if (second != nullptr) second[row] = value.y;
  }
};

struct TwoPairs {
  double2 values;
  double2 sizes;
};

struct TwoOutputs {
  Outputs values;
  Outputs sizes;
  __device__ void store(Index row, TwoPairs state) const {
    values.store(row, state.values);
    sizes.store(row, state.sizes);
  }
};

Outputs outputs_of(Block y) { return {y.data, y.columns > 1 ? &y(0, 1) : nullptr}; }

__device__ double2 shuffle_xor(double2 pair, int distance) {
  return {__shfl_xor_sync(~0U, pair.x, distance), __shfl_xor_sync(~0U, pair.y, distance)};
}

__device__ TwoPairs shuffle_xor(TwoPairs state, int distance) {
  return {shuffle_xor(state.values, distance), shuffle_xor(state.sizes, distance)};
}

struct Magnitudes {
  using State = double2;
  const double* weights;
  __device__ double2 operand(Index j) const { return {weights == nullptr ? 1 : __ldg(weights + j), 0}; }
  __device__ static double2 merge(double2 left, double2 right) {
    return {fmax(left.x, right.x), left.y + right.y};
  }
  __device__ static double2 add(double2 state, double entry, double2 weight) {
    const double magnitude = fabs(entry) * weight.x;
    return merge(state, {magnitude, magnitude});
  }
};

struct Products {
  using State = double2;
  const double* first;
  const double* second;
  __device__ double2 operand(Index j) const { return {__ldg(first + j), __ldg(second + j)}; }
  __device__ static double2 merge(double2 left, double2 right) {
    return {left.x + right.x, left.y + right.y};
  }
  __device__ static double2 add(double2 state, double entry, double2 x) {
    return {fma(entry, x.x, state.x), fma(entry, x.y, state.y)};
  }
};

struct ProductsWithSizes : Products {
  using State = TwoPairs;
  __device__ static State merge(State left, State right) {
    return {Products::merge(left.values, right.values), Products::merge(left.sizes, right.sizes)};
  }
  __device__ static State add(State state, double entry, double2 x) {
    return {Products::add(state.values, entry, x),
            Products::add(state.sizes, fabs(entry), {fabs(x.x), fabs(x.y)})};
  }
};

struct DoubleDoubleProduct {
  using State = double2;
  const double* x;
  __device__ double2 operand(Index j) const { return {__ldg(x + j), 0}; }
  __device__ static double2 merge(double2 left, double2 right) {
    const DoubleDouble sum = DoubleDouble{left.x, left.y} + DoubleDouble{right.x, right.y};
    return {sum.high, sum.low};
  }
  __device__ static double2 add(double2 state, double entry, double2 operand) {
    const DoubleDouble product = exact_product(entry, operand.x);
    return merge(state, {product.high, product.low});
  }
};

// A real entry is read once, and need not stay in the cache. `offset` is its place in memory.
template <class T>
__device__ double read(const MatrixView<const T>& a, Index /*i*/, Index /*j*/, Index offset) {
  return __ldcs(a.data + offset);
}

template <class Form>
__device__ double read(const Form& a, Index i, Index j, Index /*offset*/) {
  return a(i, j);
}

/// A team is one warp, or for long rows the whole block.
template <class Entries, class Op, class Out>
__global__ void __launch_bounds__(kThreads) reduce_row_major(Entries a, Op op, Out outputs, int team) {
  __shared__ typename Op::State of_warps[kWarps][kTeamRows];
  const int member = static_cast<int>(threadIdx.x) % team;
  const Index top = (Index{blockIdx.x} * (kThreads / team) + threadIdx.x / team) * kTeamRows;
  Index rows[kTeamRows];
  typename Op::State states[kTeamRows] = {};
#pragma unroll
  for (int r = 0; r < kTeamRows; ++r) rows[r] = std::min(top + r, a.rows - 1);
#pragma unroll 4
  for (int j = member; j < a.columns; j += team) {
    const double2 operand = op.operand(j);
#pragma unroll
    for (int r = 0; r < kTeamRows; ++r)
      states[r] = Op::add(states[r], read(a, rows[r], j, rows[r] * a.row_stride + j), operand);
  }
#pragma unroll
  for (int r = 0; r < kTeamRows; ++r) {
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2)
      states[r] = Op::merge(states[r], shuffle_xor(states[r], distance));
    if (device::lane_id() == 0) of_warps[device::warp_id()][r] = states[r];
  }
  __syncthreads();
  if (member >= kTeamRows || top + member >= a.rows) return;
  typename Op::State state{};
  for (int warp = 0; warp < team / kWarpSize; ++warp)
    state = Op::merge(state, of_warps[device::warp_id() + warp][member]);
  outputs.store(top + member, state);
}

template <class Entries, class Op>
__global__ void __launch_bounds__(kThreads)
    reduce_column_major(Entries a, Op op, typename Op::State* strips) {
  constexpr int kInFlight = 8;
  const Index row = Index{blockIdx.x} * kThreads + threadIdx.x;
  if (row >= a.rows) return;
  const Index end = a.columns * (blockIdx.y + 1) / kPassStrips;
  Index j = a.columns * blockIdx.y / kPassStrips;
  typename Op::State state{};
  for (; j + kInFlight <= end; j += kInFlight) {
    double entries[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) entries[k] = read(a, row, j + k, row + (j + k) * a.column_stride);
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) state = Op::add(state, entries[k], op.operand(j + k));
  }
  for (; j < end; ++j) state = Op::add(state, a(row, j), op.operand(j));
  strips[blockIdx.y * a.rows + row] = state;
}

template <class Op, class Out>
__global__ void merge_strips(const typename Op::State* strips, Index rows, Out outputs) {
  const Index row = Index{blockIdx.x} * kThreads + threadIdx.x;
  if (row >= rows) return;
  typename Op::State state{};
#pragma unroll
  for (int strip = 0; strip < kPassStrips; ++strip) state = Op::merge(state, strips[strip * rows + row]);
  outputs.store(row, state);
}

template <class Entries, class Op, class Out>
void reduce_entries(cudaStream_t stream, Entries a, bool by_columns, Op op, Out outputs, double* scratch) {
  if (by_columns) {
    auto* strips = reinterpret_cast<typename Op::State*>(scratch);
    const auto blocks = static_cast<unsigned>(ceil_div(a.rows, kThreads));
    reduce_column_major<<<dim3(blocks, kPassStrips), kThreads, 0, stream>>>(a, op, strips);
    merge_strips<Op><<<blocks, kThreads, 0, stream>>>(strips, a.rows, outputs);
  } else {
    const int team = a.columns < kShortestSharedRow ? kWarpSize : kThreads;
    reduce_row_major<<<ceil_div(a.rows, kTeamRows * kThreads / team), kThreads, 0, stream>>>(a, op, outputs,
                                                                                             team);
  }
  cuda::check_launch("a pass over the matrix");
}

template <class Op, class Out>
void reduce_rows(cudaStream_t stream, const AnyView& a, Op op, Out outputs, double* scratch) {
  visit_real_form(a,
                  [&](auto form) { reduce_entries(stream, form, is_column_major(a), op, outputs, scratch); });
}

}  // namespace

void row_magnitudes(cudaStream_t stream, const AnyView& a, const double* weights, double* maxima,
                    double* sums, double* scratch) {
  const auto reduce = [&](auto entries) {
    reduce_entries(stream, entries, is_column_major(a), Magnitudes{weights}, Outputs{maxima, sums}, scratch);
  };
  if (!a.type.is_complex) return a.visit_real(reduce);
  a.type.is_single ? reduce(Moduli<float>{real_form<float>(a)})
                   : reduce(Moduli<double>{real_form<double>(a)});
}

void multiply_doubled(cudaStream_t stream, const AnyView& a, View x, Block y, double* scratch) {
  reduce_rows(stream, a, DoubleDoubleProduct{x.data}, outputs_of(y), scratch);
}

void multiply_narrow(cudaStream_t stream, const AnyView& a, View x, Block y, double* scratch) {
  reduce_rows(stream, a, Products{x.data, &x(0, x.columns - 1)}, outputs_of(y), scratch);
}

void multiply_with_sizes(cudaStream_t stream, const AnyView& a, View x, Block y, Block sizes,
                         double* scratch) {
  reduce_rows(stream, a, ProductsWithSizes{{x.data, &x(0, x.columns - 1)}},
              TwoOutputs{outputs_of(y), outputs_of(sizes)}, scratch);
}

}  // namespace headroom::linear::gpu
