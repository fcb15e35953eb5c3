#include "base/json_size.hpp"

#include <algorithm>

namespace headroom {
namespace {

// This includes the allocator's overhead, and the spare room of a list that has just doubled.
constexpr std::size_t kItemBytes = 48;
constexpr std::size_t kBlockBytes = 64;
constexpr std::size_t kFieldBytes = 32;

std::size_t closing_quote(std::string_view text, std::size_t at) {
  for (++at; at < text.size() && text[at] != '"';) at += text[at] == '\\' ? 2 : 1;
  return at;
}

}  // namespace

JsonSize measure_json(std::string_view text) {
  JsonSize size;
  // The parser holds a token twice, in buffers that double.
  std::size_t bytes = 4 * text.size();
  for (std::size_t at = 0, depth = 0; at < text.size() && depth <= kDeepestJson; ++at) {
    const char c = text[at];
    if (c == ',') {
      bytes += kItemBytes;
    } else if (c == '"') {
      bytes += kItemBytes;
      at = closing_quote(text, at);
    } else if (c == ':') {
      bytes += kFieldBytes;
      ++size.fields;
    } else if (c == '[' || c == '{') {
      bytes += kBlockBytes;
      size.depth = std::max(size.depth, ++depth);
    } else if ((c == ']' || c == '}') && depth > 0) {
      --depth;
    }
  }
  size.tree_bytes = static_cast<double>(bytes);
  return size;
}

}  // namespace headroom
