#include "linear/dense/variants.hpp"

namespace headroom::linear {

Variants& variants() {
  thread_local Variants own;
  return own;
}

}  // namespace headroom::linear
