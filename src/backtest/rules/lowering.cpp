#include "backtest/rules/lowering.hpp"

namespace headroom::backtest {
namespace {

using Kind = Value::Kind;

Quantity map_both(const Quantity& x, const auto& change) {
  Quantity changed{change(x.value)};
  if (x.terms) changed.terms = change(*x.terms);
  return changed;
}

/// Lowers values within one timeframe.
class Scope {
 public:
  Scope(const Lowering& lowering, Calculus& on) : lowering_(lowering), on_(on) {}

  [[nodiscard]] Quantity lower(const Value& value) const {
    if (!value.is_series) return {on_.constant(scalar(value))};
    switch (value.kind) {
      case Kind::kColumn:
        return {on_.column(static_cast<Column>(value.index))};
      case Kind::kOwnColumn:
        return {on_.column(value.own_columns->at(scalars(value, 0)))};
      case Kind::kAbove:
        return {truth(lower(value.operands[0]), lower(value.operands[1]))};
      case Kind::kIf:
        return choice(value);
      case Kind::kIndicator:
        return indicator(value);
      case Kind::kLag:
        return lagged(value);
      case Kind::kTimeframe:
      case Kind::kClosedTimeframe:
        return from_timeframe(value);
      case Kind::kAbs:
      case Kind::kSqrt:
      case Kind::kLog:
        return of_one(value.kind, lower(value.operands[0]));
      default:
        return of_two(value);
    }
  }

  [[nodiscard]] Node without_noise(const Quantity& x) const {
    return x.terms ? on_.combine(Operation::kSnap, x.value, *x.terms) : x.value;
  }

 private:
  [[nodiscard]] double scalar(const Value& value) const { return value.scalar(lowering_.values); }

  [[nodiscard]] std::vector<double> scalars(const Value& value, std::size_t first) const {
    std::vector<double> numbers;
    for (std::size_t i = first; i < value.operands.size(); ++i) numbers.push_back(scalar(value.operands[i]));
    return numbers;
  }

  [[nodiscard]] Node truth(const Quantity& a, const Quantity& b) const {
    const Node gap = on_.combine(Operation::kSnap, on_.sum({{1, a.value}, {-1, b.value}}),
                                 larger_size(a.size(), b.size()));
    return on_.combine(Operation::kFirstDefined, on_.sum({{2, is_positive(on_, gap)}, {-1, on_.constant(1)}}),
                       on_.constant(0));
  }

  [[nodiscard]] Quantity choice(const Value& value) const {
    const Node condition = lower(value.operands[0]).value;
    // The root of a negative number is NaN, which even a weight of 0 passes on.
    const auto only_where = [&](double wanted, Node x) {
      const Node surplus = on_.sum({{wanted, condition}, {-1, on_.constant(1)}});
      return on_.sum({{1, x}, {0, on_.combine(Operation::kRoot, surplus, surplus)}});
    };
    // Skipping nothing hides it until all three have started.
    const auto either = [&](Node yes, Node no) {
      return on_.skip(on_.combine(Operation::kFirstDefined, only_where(1, yes), only_where(-1, no)), 0);
    };
    const Quantity yes = lower(value.operands[1]);
    const Quantity no = lower(value.operands[2]);
    Quantity result{either(yes.value, no.value)};
    if (value.cancels) result.terms = either(yes.size(), no.size());
    return result;
  }

  [[nodiscard]] Quantity indicator(const Value& value) const {
    const Quantity source = lower(value.operands[0]);
    Call call{source.value, scalars(value, 1), lowering_.rounding, lowering_.bar_count};
    Quantity result{value.indicator->define(on_, call)};
    if (!value.cancels) return result;
    result.terms = source.size();
    if (source.terms || value.indicator->scale != Indicator::Scale::kOvershoot) return result;
    // The source's current magnitude cannot scale the tie band: a volume or an RSI can be 0 on that bar.
    call.source = larger_size(source.value, source.value);
    call.for_size = true;
    result.terms = value.indicator->define(on_, call);
    return result;
  }

  [[nodiscard]] Quantity lagged(const Value& value) const {
    const double bars = scalar(value.operands[1]);
    const int whole = whole_length(bars + 2, lowering_.rounding) - 2;  // Unlike a length, it may be 0.
    return map_both(lower(value.operands[0]), [&](Node x) { return on_.lag(x, whole); });
  }

  [[nodiscard]] Quantity from_timeframe(const Value& value) const {
    const auto frame = static_cast<int>(value.index);
    return map_both(Scope(lowering_, lowering_.bars.timeframe(frame)).lower(value.operands[0]), [&](Node x) {
      return lowering_.bars.from_timeframe(frame, x, value.kind == Kind::kClosedTimeframe);
    });
  }

  [[nodiscard]] Quantity of_one(Kind kind, const Quantity& x) const {
    if (kind == Kind::kAbs) return {larger_size(x.value, x.value), x.terms};
    const Node argument = without_noise(x);
    if (kind == Kind::kSqrt) return {on_.combine(Operation::kRoot, argument, argument)};
    const Node logarithm = on_.combine(Operation::kLog, argument, argument);
    return {logarithm, larger_size(logarithm, on_.combine(Operation::kQuotient, x.size(), argument))};
  }

  [[nodiscard]] Quantity of_two(const Value& value) const {
    const Value& left = value.operands[0];
    const Value& right = value.operands[1];
    if (value.kind == Kind::kMultiply && !left.is_series) return scaled(right, scalar(left));
    if (value.kind == Kind::kMultiply && !right.is_series) return scaled(left, scalar(right));
    if (value.kind == Kind::kDivide && !right.is_series) return scaled(left, 1 / scalar(right));
    const Quantity a = lower(left);
    const Quantity b = lower(right);
    Quantity result{value_of(value.kind, a, b)};
    if (value.cancels) result.terms = terms_of(value.kind, a, b, result.value);
    return result;
  }

  [[nodiscard]] Node value_of(Kind kind, const Quantity& a, const Quantity& b) const {
    if (kind == Kind::kMultiply) return product(a.value, b.value);
    if (kind == Kind::kDivide) return on_.combine(Operation::kQuotient, a.value, without_noise(b));
    if (kind == Kind::kMin) return on_.combine(Operation::kSmaller, a.value, b.value);
    if (kind == Kind::kMax) return on_.combine(Operation::kLarger, a.value, b.value);
    return on_.sum({{1, a.value}, {kind == Kind::kAdd ? 1.0 : -1.0, b.value}});
  }

  /// The magnitude tracks how the operands' rounding errors carry into the result.
  [[nodiscard]] Node terms_of(Kind kind, const Quantity& a, const Quantity& b, Node result) const {
    if (kind == Kind::kMultiply) return larger_size(product(a.size(), b.value), product(a.value, b.size()));
    if (kind != Kind::kDivide) return larger_size(a.size(), b.size());
    return on_.combine(Operation::kQuotient, larger_size(a.size(), product(result, b.size())), b.value);
  }

  [[nodiscard]] Quantity scaled(const Value& series, double factor) const {
    return map_both(lower(series), [&](Node x) { return on_.sum({{factor, x}}); });
  }

  [[nodiscard]] Node product(Node a, Node b) const { return on_.combine(Operation::kProduct, a, b); }
  [[nodiscard]] Node larger_size(Node a, Node b) const { return on_.combine(Operation::kLargerSize, a, b); }

  const Lowering& lowering_;
  Calculus& on_;
};

}  // namespace

Quantity Lowering::lower(const Value& value) const { return Scope(*this, bars).lower(value); }

Node Lowering::lower_without_noise(const Value& value) const {
  return Scope(*this, bars).without_noise(lower(value));
}

}  // namespace headroom::backtest
