#include "io/tensors/safetensors.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>
#include <optional>
#include <string_view>

#include "base/host_device.hpp"
#include "base/json_size.hpp"
#include "headroom/error.hpp"
#include "io/bytes/output_file.hpp"
#include "runtime/memory/host_memory.hpp"

namespace headroom::io {
namespace {

using Json = nlohmann::json;

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

constexpr std::size_t kLengthBytes = sizeof(std::uint64_t);
constexpr std::uint64_t kLongestHeader = 100'000'000;  // The format's own limit.

/// Short, and safe to print whatever the file holds.
std::string printable(const std::string& text) {
  constexpr std::size_t kLongest = 60;
  return Json(text.substr(0, kLongest)).dump(-1, ' ', true, Json::error_handler_t::replace);
}

/// Empty for a type that is newer than this reader, which is no reason to refuse the other tensors.
std::optional<int> bytes_per_element(std::string_view dtype) {
  static const std::map<std::string_view, int> sizes{
      {"BOOL", 1}, {"U8", 1},  {"I8", 1},  {"F8_E4M3", 1}, {"F8_E5M2", 1}, {"U16", 2}, {"I16", 2}, {"F16", 2},
      {"BF16", 2}, {"U32", 4}, {"I32", 4}, {"F32", 4},     {"U64", 8},     {"I64", 8}, {"F64", 8}};
  const auto found = sizes.find(dtype);
  return found == sizes.end() ? std::nullopt : std::optional(found->second);
}

std::string_view header_of(std::string_view bytes) {
  if (bytes.starts_with("PK\x03\x04")) {
    throw InputError("this is a zip archive (torch.save, .npz), not a safetensors file");
  }
  if (bytes.size() <= kLengthBytes) throw InputError("the file is truncated: it ends before its header");
  std::uint64_t length = 0;
  std::memcpy(&length, bytes.data(), kLengthBytes);
  if (length > kLongestHeader || bytes[kLengthBytes] != '{')
    throw InputError("this is not a safetensors file");
  if (length > bytes.size() - kLengthBytes) {
    throw InputError(fmt::format("the file is truncated: its header has {} of {} bytes",
                                 bytes.size() - kLengthBytes, length));
  }
  return bytes.substr(kLengthBytes, length);
}

std::vector<std::int64_t> counts_in(const std::string& name, const Json& entry, const char* field) {
  const auto is_count = [](const Json& item) {
    return item.is_number_unsigned() && item.get<std::int64_t>() >= 0;
  };
  const auto list = entry.find(field);
  if (list == entry.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), is_count)) {
    throw InputError(
        fmt::format("tensor {} has no list of whole numbers for its {}", printable(name), field));
  }
  return list->get<std::vector<std::int64_t>>();
}

std::string_view bytes_of(const std::string& name, const Json& entry, std::string_view data) {
  const std::vector<std::int64_t> range = counts_in(name, entry, "data_offsets");
  if (range.size() != 2 || range[0] > range[1]) {
    throw InputError(
        fmt::format("the data_offsets of tensor {} are not a start and an end", printable(name)));
  }
  if (range[1] > std::ssize(data)) {
    throw InputError(fmt::format("the file is truncated: tensor {} ends at byte {} of the data, which has {}",
                                 printable(name), range[1], data.size()));
  }
  return data.substr(range[0], range[1] - range[0]);
}

void require_matching_size(const std::string& name, const Tensor& tensor) {
  const std::optional<int> element = bytes_per_element(tensor.dtype);
  if (!element) return;
  double claimed = *element;  // Exact for any file, and it cannot wrap around.
  for (const std::int64_t extent : tensor.shape) claimed *= static_cast<double>(extent);
  if (claimed != static_cast<double>(tensor.bytes.size())) {
    throw InputError(fmt::format("the shape of tensor {} needs {} bytes, but it has {}", printable(name),
                                 claimed, tensor.bytes.size()));
  }
}

Tensor parse_tensor(const std::string& name, const Json& entry, std::string_view data) {
  if (!entry.contains("dtype") || !entry["dtype"].is_string()) {
    throw InputError(fmt::format("tensor {} has no dtype", printable(name)));
  }
  Tensor tensor{.dtype = entry["dtype"].get<std::string>(),
                .shape = counts_in(name, entry, "shape"),
                .bytes = std::as_bytes(std::span(bytes_of(name, entry, data)))};
  require_matching_size(name, tensor);
  return tensor;
}

Tensors parse_tensors(std::string_view bytes) {
  const std::string_view text = header_of(bytes);
  const JsonSize size = measure_json(text);
  if (size.depth > kDeepestJson)
    throw InputError(fmt::format("the header is nested more than {} deep", kDeepestJson));
  require_host_memory(size.tree_bytes, "the header of a safetensors file");
  const Json header = Json::parse(text, nullptr, false);
  if (!header.is_object()) throw InputError("the header is not valid JSON");
  Tensors tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    tensors[name] = parse_tensor(name, entry, bytes.substr(kLengthBytes + text.size()));
  }
  return tensors;
}

}  // namespace

SafetensorsFile::SafetensorsFile(const std::filesystem::path& path) : file_(path) {
  try {
    tensors_ = parse_tensors(file_.bytes());
  } catch (const InputError& error) {
    require_unchanged();
    throw InputError(fmt::format("{}: {}", name(), error.what()));
  }
}

const Tensor& SafetensorsFile::at(const std::string& tensor_name) const {
  constexpr std::size_t kMostListed = 8;
  if (const auto found = tensors_.find(tensor_name); found != tensors_.end()) return found->second;
  std::vector<std::string> names;
  for (const auto& [other, tensor] : tensors_) {
    if (names.size() <= kMostListed) names.push_back(names.size() < kMostListed ? printable(other) : "...");
  }
  throw InputError(fmt::format("{}: there is no tensor {}; the file holds [{}]", name(),
                               printable(tensor_name), fmt::join(names, ", ")));
}

void write_safetensors(const std::filesystem::path& path, const Tensors& tensors) {
  Json header = Json::object();
  std::size_t end = 0;
  for (const auto& [name, tensor] : tensors) {
    header[name] = {
        {"dtype", tensor.dtype}, {"shape", tensor.shape}, {"data_offsets", {end, end + tensor.bytes.size()}}};
    end += tensor.bytes.size();
  }
  std::string text = header.dump();
  text.resize(round_up(text.size(), kLengthBytes), ' ');
  const std::uint64_t length = text.size();
  OutputFile file(path);
  file.write({reinterpret_cast<const char*>(&length), kLengthBytes});
  file.write(text);
  for (const auto& [name, tensor] : tensors) {
    file.write({reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size()});
  }
  file.commit();
}

}  // namespace headroom::io
