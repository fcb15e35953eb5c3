#include "io/matrix/npy.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "io/matrix/matrix_file.hpp"
#include "io/text/numbers.hpp"
#include "io/text/text.hpp"

namespace headroom::io {
namespace {

using std::filesystem::path;

static_assert(std::endian::native == std::endian::little);

constexpr std::size_t kVersionBytes = 2;
constexpr std::size_t kHeaderAlignment = 64;

struct Half {
  std::uint16_t bits;

  explicit operator double() const {
    const int exponent = (bits >> 10) & 0x1F;
    const int fraction = bits & 0x3FF;
    if (exponent == 0x1F) {
      return fraction == 0 ? std::numeric_limits<double>::infinity()
                           : std::numeric_limits<double>::quiet_NaN();
    }
    const double magnitude =
        exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 0x400, exponent - 25);
    return (bits & 0x8000) != 0 ? -magnitude : magnitude;
  }
};

struct Layout {
  std::int64_t rows = 0;
  std::int64_t columns = 1;
  bool column_major = false;
  bool big_endian = false;
};

template <typename Element, typename Entry>
Entry load(const char* source, bool big_endian) {
  if constexpr (kIsComplex<Element>) {
    using Part = PartOf<Element>;
    return {load<Part, Part>(source, big_endian), load<Part, Part>(source + sizeof(Part), big_endian)};
  } else {
    std::array<char, sizeof(Element)> bytes{};
    std::memcpy(bytes.data(), source, bytes.size());
    if (big_endian) std::ranges::reverse(bytes);
    return static_cast<Entry>(std::bit_cast<Element>(bytes));
  }
}

/// Takes a band of rows at a time, so that transposing NumPy's default order stays in cache.
template <typename Element, typename Entry>
AnyMatrix convert(std::string_view data, const Layout& layout) {
  BasicMatrix<Entry> matrix(layout.rows, layout.columns);
  const std::int64_t band = layout.column_major ? layout.rows : 64;
  const std::int64_t row_step = layout.column_major ? 1 : layout.columns;
  const std::int64_t column_step = layout.column_major ? layout.rows : 1;
  for (std::int64_t first = 0; first < layout.rows; first += band) {
    for (std::int64_t column = 0; column < layout.columns; ++column) {
      for (std::int64_t row = first; row < std::min(first + band, layout.rows); ++row) {
        const auto index = static_cast<std::size_t>((row * row_step) + (column * column_step));
        matrix(row, column) = load<Element, Entry>(&data[index * sizeof(Element)], layout.big_endian);
      }
    }
  }
  return matrix;
}

struct ElementType {
  std::string_view code;
  std::size_t bytes;
  AnyMatrix (*convert)(std::string_view, const Layout&);
};

template <typename Element, typename Entry = double>
constexpr ElementType element(std::string_view code) {
  return {.code = code, .bytes = sizeof(Element), .convert = convert<Element, Entry>};
}

constexpr std::array kElementTypes{
    element<double>("f8"),
    element<float, float>("f4"),
    element<Half>("f2"),
    element<std::int64_t>("i8"),
    element<std::int32_t>("i4"),
    element<std::int16_t>("i2"),
    element<std::int8_t>("i1"),
    element<std::uint64_t>("u8"),
    element<std::uint32_t>("u4"),
    element<std::uint16_t>("u2"),
    element<std::uint8_t>("u1"),
    element<std::uint8_t>("b1"),
    element<std::complex<double>, std::complex<double>>("c16"),
    element<std::complex<float>, std::complex<float>>("c8"),
};

/// Splits the header, a Python dictionary, off the front of the bytes.
std::string_view take_header(std::string_view& bytes, const path& file) {
  const auto take = [&](std::size_t count) {
    if (count > bytes.size()) refuse(file, "the file is truncated: it ends inside the .npy header");
    const std::string_view front = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return front;
  };
  take(kNpyMagic.size());
  const int version = static_cast<unsigned char>(take(kVersionBytes).front());
  if (version < 1 || version > 3) refuse(file, fmt::format(".npy version {} is not supported", version));
  const std::string_view length_field = take(version == 1 ? 2 : 4);
  std::uint32_t length = 0;
  std::memcpy(&length, length_field.data(), length_field.size());
  return take(length);
}

/// The header from the value of `key` on.
std::string_view value_of(std::string_view header, std::string_view key, const path& file) {
  const std::size_t colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos) refuse(file, fmt::format("the .npy header has no '{}'", key));
  return trim(header.substr(colon + 1));
}

std::string_view type_code(std::string_view header, const path& file) {
  const std::string_view value = value_of(header, "descr", file);
  if (value.find_first_of("'\"") != 0) refuse(file, "the array holds records; expected plain numbers");
  return value.substr(1, value.find(value.front(), 1) - 1);
}

const ElementType& element_type(std::string_view code, const path& file) {
  const std::string_view kind = code.substr(code.find_first_of("<>|=") == 0 ? 1 : 0);
  const auto* type = std::ranges::find(kElementTypes, kind, &ElementType::code);
  if (type == kElementTypes.end()) {
    refuse(file,
           fmt::format("the element type {} is not supported; save the array as float64", excerpt(code)));
  }
  return *type;
}

std::vector<std::int64_t> shape_of(std::string_view header, const path& file) {
  const std::string_view value = value_of(header, "shape", file);
  const std::size_t close = value.find(')');
  if (!value.starts_with('(') || close == std::string_view::npos) {
    refuse(file, fmt::format("the shape {} in the .npy header is not a tuple", excerpt(value)));
  }
  std::vector<std::int64_t> shape;
  for (std::string_view rest = trim(value.substr(1, close - 1)); !rest.empty();) {
    const std::string_view item = rest.substr(0, rest.find(','));
    rest = trim(rest.substr(std::min(item.size() + 1, rest.size())));
    shape.push_back(parse_integer(trim(item.substr(0, item.find('L')))).value_or(0));  // Python 2 wrote 3L.
    if (shape.back() < 1 || shape.back() > kLongestSide) {
      refuse(file, fmt::format("the array has shape {}; each side must be from 1 to {}",
                               excerpt(value.substr(0, close + 1)), kLongestSide));
    }
  }
  return shape;
}

Layout layout_of(std::string_view header, const path& file) {
  const std::vector<std::int64_t> shape = shape_of(header, file);
  if (shape.empty() || shape.size() > 2) {
    refuse(file, fmt::format("the array has {} dimensions; expected 1 or 2", shape.size()));
  }
  const std::string_view order = value_of(header, "fortran_order", file);
  if (!order.starts_with("True") && !order.starts_with("False")) {
    refuse(file,
           fmt::format("fortran_order in the .npy header is {}; expected True or False", excerpt(order)));
  }
  return {.rows = shape[0],
          .columns = shape.size() == 2 ? shape[1] : 1,
          .column_major = order.starts_with("True"),
          .big_endian = type_code(header, file).starts_with('>')};
}

void check_length(std::size_t bytes, const Layout& layout, const ElementType& type, const path& file) {
  const auto values = static_cast<std::size_t>(layout.rows * layout.columns);
  if (bytes / type.bytes < values) {
    refuse(file, fmt::format("the file is truncated: the header announces {} x {} values, but it holds {}",
                             layout.rows, layout.columns, bytes / type.bytes));
  }
  if (bytes > values * type.bytes) {
    refuse(file, fmt::format("{} bytes follow the {} x {} array; expected one array a file",
                             bytes - (values * type.bytes), layout.rows, layout.columns));
  }
}

template <typename Entry>
void check_finite(const BasicMatrix<Entry>& matrix, const Layout& layout, const path& file) {
  for (std::int64_t column = 0; column < layout.columns; ++column) {
    for (std::int64_t row = 0; row < layout.rows; ++row) {
      const Entry entry = matrix(row, column);
      const double value = std::isfinite(std::real(entry)) ? std::imag(entry) : std::real(entry);
      if (!std::isfinite(value)) {
        refuse(file, fmt::format("the value in row {}, column {} (from 1) is {}, not a finite number",
                                 row + 1, column + 1, std::isnan(value) ? "NaN" : "infinite"));
      }
    }
  }
}

}  // namespace

AnyMatrix parse_npy(std::string_view bytes, const std::filesystem::path& path) {
  const std::string_view header = take_header(bytes, path);
  const ElementType& type = element_type(type_code(header, path), path);
  const Layout layout = layout_of(header, path);
  check_length(bytes.size(), layout, type, path);
  AnyMatrix matrix = type.convert(bytes, layout);
  std::visit([&](const auto& typed) { check_finite(typed, layout, path); }, matrix);
  return matrix;
}

NpyHeader take_npy_header(std::string_view& bytes, const std::filesystem::path& path) {
  const std::string_view header = take_header(bytes, path);
  const ElementType type = element_type(type_code(header, path), path);
  const Layout layout = layout_of(header, path);
  const auto convert_piece = [=](std::string_view data) {
    const auto count = static_cast<std::int64_t>(data.size() / type.bytes);
    return type.convert(data, {.rows = count, .column_major = true, .big_endian = layout.big_endian});
  };
  return {layout.rows, layout.columns, layout.column_major,
          type.bytes,  convert_piece,  [=](std::size_t length) { check_length(length, layout, type, path); }};
}

void write_npy(OutputFile& file, const AnyView& matrix) {
  const std::string columns = matrix.columns == 1 ? "" : fmt::format(" {}", matrix.columns);
  std::string header =
      fmt::format("{{'descr': '<{}{}', 'fortran_order': True, 'shape': ({},{}), }}",
                  matrix.type.is_complex ? 'c' : 'f', matrix.type.bytes(), matrix.rows, columns);
  const std::size_t used = kNpyMagic.size() + kVersionBytes + sizeof(std::uint16_t) + header.size();
  header.append(kHeaderAlignment - 1 - (used % kHeaderAlignment), ' ').push_back('\n');
  file.write(kNpyMagic);
  file.write(std::string{1, 0, static_cast<char>(header.size()), 0});  // Version 1.0; the length fits a byte.
  file.write(header);
  matrix.visit([&]<class Entry>(MatrixView<const Entry> typed) {
    std::vector<Entry> values(matrix.rows);
    for (std::int64_t column = 0; column < matrix.columns; ++column) {
      for (std::int64_t row = 0; row < matrix.rows; ++row) values[row] = typed(row, column);
      file.write({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Entry)});
    }
  });
}

}  // namespace headroom::io
