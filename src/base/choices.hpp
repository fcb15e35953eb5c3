// The words for the choices of some options, in the order of each enum, for flags, keywords and results.
#pragma once

#include <string_view>
#include <vector>

#include "headroom/io.hpp"
#include "headroom/sweep.hpp"

namespace headroom {

using ChoiceNames = std::vector<std::string_view>;

inline ChoiceNames choice_names(Fill /*any*/) { return {"auto", "next-open", "close"}; }
inline ChoiceNames choice_names(Rounding /*any*/) { return {"floor", "nearest"}; }
inline ChoiceNames choice_names(Precision /*any*/) { return {"fp64", "fp32"}; }
inline ChoiceNames choice_names(Replay /*any*/) { return {"sample", "full", "off"}; }
inline ChoiceNames choice_names(PriceOptions::DateOrder /*any*/) {
  return {"auto", "day-first", "month-first", "year-first"};
}
inline ChoiceNames choice_names(PriceOptions::Decimal /*any*/) { return {"auto", "point", "comma"}; }
inline ChoiceNames choice_names(PriceOptions::Duplicates /*any*/) { return {"refuse", "first", "last"}; }
inline ChoiceNames choice_names(PriceOptions::BadPrices /*any*/) { return {"refuse", "drop", "fill"}; }
inline ChoiceNames choice_names(PriceOptions::Adjust /*any*/) { return {"auto", "none"}; }
inline ChoiceNames choice_names(Split /*any*/) { return {"standard", "fine", "large-clusters"}; }

std::string_view choice_name(auto choice) {
  return choice_names(choice).at(static_cast<std::size_t>(choice));
}

}  // namespace headroom
