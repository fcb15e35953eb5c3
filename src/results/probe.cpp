#include "results/probe.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/json_size.hpp"
#include "ceilings/rate_cap.hpp"
#include "ceilings/types.hpp"
#include "io/bytes/input_file.hpp"
#include "io/bytes/output_file.hpp"
#include "io/text/text.hpp"

namespace headroom {
namespace results {
namespace {

constexpr int kProbeVersion = 1;
constexpr std::size_t kMostProbeBytes = 1'000'000;
constexpr std::size_t kMostFields = 10'000;  // An ordered object finds each by a linear search.
// Within these, no quotient of two figures overflows.
constexpr double kSmallestFigure = 1e-30;
constexpr double kLargestFigure = 1e30;

// The stored fields of each part, listed once for both directions.
#define HEADROOM_FIELD(name) visit(#name, part.name);
#define HEADROOM_FIELDS(...) NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(HEADROOM_FIELD, __VA_ARGS__))

template <class Part, class Plain>
concept Is = std::same_as<std::remove_const_t<Part>, Plain>;

void each_field(Is<ProbeProduct> auto& part, const auto& visit) {
  HEADROOM_FIELDS(type, order, flops, spread, passed, digest, reason, sm_clock_mhz, throttling)
}

void each_field(Is<CpuProbe> auto& part, const auto& visit) {
  HEADROOM_FIELDS(name, threads, blas, memory_bandwidth, products)
}

void each_field(Is<IssueRates> auto& part, const auto& visit) {
  HEADROOM_FIELDS(fp16_into_fp16, fp16_into_fp32, bf16_into_fp32, tf32_into_fp32, spread)
}

void each_field(Is<GpuProbe> auto& part, const auto& visit) {
  HEADROOM_FIELDS(index, name, pci_address, compute_capability, sm_count, memory_bytes, driver,
                  power_limit_watts, max_sm_clock_mhz, memory_clock_mhz, memory_bandwidth, upload_bandwidth,
                  download_bandwidth, pageable_upload_bandwidth, launch_seconds, products, attention_digest,
                  failures, issue_rates, rate_cap)
}

// A file may lack these, and they are written only where they are known.
void each_optional_field(Is<GpuProbe> auto& part, const auto& visit) {
  HEADROOM_FIELDS(fp64_ratio, memory_bus_bits, full_rate_flops, full_rate_error, bf16_error)
}

void each_field(Is<Probe> auto& part, const auto& visit) {
  HEADROOM_FIELDS(seconds, version, cpu, gpus, notes)
}

void each_field(const ProbeGain& part, const auto& visit) {
  HEADROOM_FIELDS(figure, before, after, gain, within_noise, identical)
}

void each_field(const GpuComparison& part, const auto& visit) {
  HEADROOM_FIELDS(index, name, rate_cap_before, rate_cap_after, gains, attention_identical)
}

void each_field(const ProbeComparison& part, const auto& visit) { HEADROOM_FIELDS(cpu, gpus, warnings) }

void each_field(const ceilings::Slowdown& part, const auto& visit) { HEADROOM_FIELDS(engine, type, at_most) }

#undef HEADROOM_FIELDS
#undef HEADROOM_FIELD

// What was not measured is null.
struct ProbeWriter {
  static Json write(bool value) { return value; }
  static Json write(int value) { return value; }
  static Json write(double value) { return value == 0 ? Json() : Json(value); }
  static Json write(std::string_view text) { return text.empty() ? Json() : Json(text); }
  static Json write(const std::string& text) { return write(std::string_view(text)); }
  static Json write(ProductType type) { return to_string(type); }
  static Json write(RateCap verdict) { return to_string(verdict); }
  static Json write(std::optional<bool> value) { return value_or_null(value); }

  template <class Part>
  static Json write(const std::vector<Part>& parts) {
    Json list = Json::array();
    for (const Part& part : parts) list.push_back(write(part));
    return list;
  }

  template <class Part>
  static Json write(const Part& part) {
    Json object;
    each_field(part, [&](const char* name, const auto& field) { object[name] = write(field); });
    if constexpr (requires { part.spread; }) object["spread"] = part.spread;
    if constexpr (requires { part.products; })
      add_ridge_points(object["products"], part.products, part.memory_bandwidth);
    if constexpr (std::same_as<Part, GpuProbe>) {
      each_optional_field(part, [&](const char* name, auto field) {
        if (field > 0) object[name] = field;
      });
      object["rate_cap_ratio"] = write(ceilings::issue_ratio(part.issue_rates));
      object["rate_cap_evidence"] = ceilings::explain_rate_cap(part.issue_rates);
      object["slowed_by_cap"] = write(ceilings::slowed_by_cap(part.issue_rates));
    }
    return object;
  }

  static void add_ridge_points(Json& list, const std::vector<ProbeProduct>& products, double bandwidth) {
    for (std::size_t i = 0; i < products.size(); ++i) {
      list[i]["ridge_point"] = write(ceilings::ridge_point(products[i].flops, bandwidth));
    }
  }
};

// A value, and where it stands in which file.
struct ProbeReader {
  const Json* json;
  const std::filesystem::path* source;
  std::string place;

  void require(bool holds, std::string_view expected) const {
    if (!holds)
      io::refuse(*source, fmt::format("{} must be {}, not {}", place, expected, io::excerpt(json->dump())));
  }

  [[nodiscard]] ProbeReader at(const char* name) const {
    require(json->is_object(), "an object");
    const std::string inner = place.empty() ? name : place + '.' + name;
    if (!json->contains(name)) io::refuse(*source, inner + " is missing");
    return {&json->at(name), source, inner};
  }

  void read(bool& value) const {
    require(json->is_boolean(), "true or false");
    value = json->get<bool>();
  }

  void read(int& value) const {
    require(json->is_number_unsigned() && *json <= 1'000'000U, "a whole number up to a million");
    value = json->get<int>();
  }

  void read(double& value) const {
    require(json->is_null() || json->is_number(), "a number or null");
    value = json->is_null() ? 0 : json->get<double>();
    require(value == 0 || (value >= kSmallestFigure && value <= kLargestFigure), "0, or from 1e-30 to 1e30");
  }

  void read(std::string& text) const {
    require(json->is_null() || json->is_string(), "text or null");
    text = json->is_null() ? "" : io::printable(json->get<std::string>());
  }

  template <class Enum>
  void choose(Enum& value, std::span<const Enum> choices) const {
    std::vector<std::string_view> names;
    for (const Enum choice : choices) names.push_back(to_string(choice));
    const auto found = std::ranges::find(names, json->is_string() ? json->get<std::string>() : "");
    require(found != names.end(), fmt::format("one of {}", fmt::join(names, ", ")));
    value = choices[found - names.begin()];
  }

  void read(ProductType& type) const { choose<ProductType>(type, ceilings::kProductTypes); }

  void read(RateCap& verdict) const {
    choose<RateCap>(verdict, std::array{RateCap::kCapped, RateCap::kFull, RateCap::kUnknown});
  }

  template <class Part>
  void read(std::vector<Part>& parts) const {
    require(json->is_array(), "a list");
    for (const Json& item : *json) {
      const ProbeReader reader{&item, source, fmt::format("{}[{}]", place, parts.size())};
      reader.read(parts.emplace_back());
    }
  }

  template <class Part>
  void read(Part& part) const {
    each_field(part, [&](const char* name, auto& field) { at(name).read(field); });
    if constexpr (std::same_as<Part, GpuProbe>) {
      each_optional_field(part, [&](const char* name, auto& field) {
        if (json->contains(name)) at(name).read(field);
      });
    }
  }
};

Json parse_json(std::string_view text, const std::filesystem::path& source) {
  const JsonSize size = measure_json(text);
  if (size.depth > kDeepestJson) io::refuse(source, "this is not a saved probe: it is nested too deeply");
  if (size.fields > kMostFields) io::refuse(source, "this is not a saved probe: it has too many fields");
  try {
    return Json::parse(text);
  } catch (const Json::parse_error& error) {
    const auto line = 1 + std::ranges::count(text.substr(0, error.byte - 1), '\n');
    io::refuse(source, line, error.byte > text.size() ? "the JSON is cut short" : "this is not valid JSON");
  } catch (const Json::out_of_range&) {
    io::refuse(source, "a number is too large");
  }
}

}  // namespace

Json probe_json(const Probe& probe, const Probe* before) {
  Json object{{"format_version", kProbeVersion},
              {"device", probe.gpus.empty() ? "cpu" : "gpu"},
              {"device_name", probe.gpus.empty() ? probe.cpu.name : probe.gpus.front().name},
              {"check", {{"passed", probe.passed}}}};
  object.update(ProbeWriter::write(probe));
  if (before != nullptr) object["comparison"] = ProbeWriter::write(compare_probes(*before, probe));
  return object;
}

Probe parse_probe(std::string_view json, const std::filesystem::path& source) {
  if (json.size() > kMostProbeBytes) io::refuse(source, "this is not a saved probe: it is larger than 1 MB");
  const io::DecodedText decoded(json, source);
  const Json object = parse_json(decoded.text(), source);
  if (!object.contains("format_version")) io::refuse(source, "this is not a file from headroom probe --save");
  const ProbeReader reader{&object, &source, ""};
  reader.at("format_version").require(object["format_version"] == kProbeVersion, "1 for this Headroom");
  if (!object.contains("gpus")) io::refuse(source, "this is not a file from headroom probe --save");
  Probe probe;
  reader.read(probe);
  reader.at("check").at("passed").read(probe.passed);
  return probe;
}

}  // namespace results

void write_probe(const std::filesystem::path& path, const Probe& probe) {
  io::OutputFile file(path);
  file.write(results::json_text(results::probe_json(probe)));
  file.commit();
}

Probe read_probe(const std::filesystem::path& path) {
  const io::InputFile file(path);
  return io::while_unchanged(file, [&] { return results::parse_probe(file.bytes(), path); });
}

}  // namespace headroom
