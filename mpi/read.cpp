#include "read.hpp"

#include <fmt/format.h>
#include <zlib.h>

#include <cmath>
#include <optional>
#include <utility>

#include "file_stream.hpp"
#include "io/bytes/archive.hpp"
#include "io/matrix/matrix_file.hpp"
#include "io/matrix/matrix_market.hpp"
#include "io/matrix/npy.hpp"
#include "io/text/text.hpp"

namespace headroom::mpi {
namespace {

using std::filesystem::path;

constexpr Index kElsewhere = -1;

void require_agreement(const Team& team, std::uint64_t fingerprint, const path& file) {
  if (!team.agree_on(fingerprint)) io::refuse(file, "the ranks see different files under this name");
}

std::vector<Index> places_in(const Share& share) {
  std::vector<Index> places(share.length(), kElsewhere);
  for (Index i = 0; i < share.size(); ++i) places[share.global(i)] = i;
  return places;
}

bool is_finite(auto value) { return std::isfinite(std::real(value)) && std::isfinite(std::imag(value)); }

class PieceKeeper final : public io::EntrySink {
 public:
  PieceKeeper(const Team& team, const path& file, int block) : team_(team), file_(file), block_(block) {}

  void start(Index rows, Index columns, EntryType type) {
    if (rows != columns) {
      io::refuse(file_,
                 fmt::format("the matrix must be square and not empty, but it is {} x {}", rows, columns));
    }
    piece_ = matrix_.emplace(Layout(team_, rows, columns, block_), type, "the matrix").piece();
    rows_ = places_in(matrix_->layout().rows);
    columns_ = places_in(matrix_->layout().columns);
  }

  void start(Index rows, Index columns, bool complex) override {
    start(rows, columns, EntryType{.is_complex = complex});
  }

  /// T is the matrix's type.
  template <class T>
  void keep(Index row, Index column, T value) {
    if (rows_[row] == kElsewhere || columns_[column] == kElsewhere) return;
    T& entry = piece_.as<T>()(rows_[row], columns_[column]);
    entry += value;
    if (!is_finite(entry)) {
      io::refuse(file_,
                 fmt::format("the repeated entries in row {}, column {} add up to more than FP64 holds",
                             row + 1, column + 1));
    }
  }

  void add(Index row, Index column, std::complex<double> value) override {
    piece_.type.is_complex ? keep(row, column, value) : keep(row, column, value.real());
  }

  [[nodiscard]] DistributedMatrix take() && { return std::move(*matrix_); }

 private:
  const Team& team_;
  const path& file_;
  int block_;
  std::optional<DistributedMatrix> matrix_;
  AnyOutput piece_;
  std::vector<Index> rows_;  ///< The local index of each global one.
  std::vector<Index> columns_;
};

/// Takes the values from index `first` on, in the file's order.
template <class T>
void keep_values(std::span<const T> values, Index first, const io::NpyHeader& header, const path& file,
                 PieceKeeper& keeper) {
  Index slow = first / header.rows;
  Index fast = first % header.rows;
  for (const T value : values) {
    if (slow >= header.rows) return;  // The file's length is refused at its end.
    const auto [row, column] = header.column_major ? std::pair(fast, slow) : std::pair(slow, fast);
    if (!is_finite(value)) {
      const bool nan = std::isnan(std::real(value)) || std::isnan(std::imag(value));
      io::refuse(file, fmt::format("the value in row {}, column {} (from 1) is {}, not a finite number",
                                   row + 1, column + 1, nan ? "NaN" : "infinite"));
    }
    keeper.keep(row, column, value);
    if (++fast == header.rows) {
      fast = 0;
      ++slow;
    }
  }
}

void read_npy(FileStream& file, PieceKeeper& keeper) {
  std::string_view rest = file.window();
  const io::NpyHeader header = io::take_npy_header(rest, file.path());
  file.skip(file.window().size() - rest.size());
  if (file.window().size() < FileStream::kWindowBytes) header.require_length(file.window().size());
  Index values = 0;
  while (file.window().size() >= header.element_bytes) {
    std::visit(
        [&]<class T>(const BasicMatrix<T>& piece) {
          if (values == 0) keeper.start(header.rows, header.columns, EntryType::of<T>());
          keep_values(piece.values(), values, header, file.path(), keeper);
          values += piece.rows();
          file.skip(piece.rows() * header.element_bytes);
        },
        header.convert(file.window()));
  }
  header.require_length(values * header.element_bytes + file.window().size());
}

void read_matrix_market(FileStream& file, PieceKeeper& keeper) {
  constexpr std::string_view kOtherFormat =
      "only Matrix Market and .npy files, plain or compressed, can be read in pieces; unpack or convert this "
      "one";
  if (io::is_archive(file.window())) io::refuse(file.path(), kOtherFormat);
  TextStream text(file);
  std::string_view first = text.next_piece();
  if (!io::is_named_as_matrix_market(file.path()) && !io::is_matrix_market(first))
    io::refuse(file.path(), kOtherFormat);
  io::stream_matrix_market([&] { return first.empty() ? text.next_piece() : std::exchange(first, {}); },
                           file.path(), keeper);
}

}  // namespace

DistributedMatrix read_matrix(const Team& team, const path& path, int block) {
  FileStream file(path);
  PieceKeeper keeper(team, path, block);
  file.window().starts_with(io::kNpyMagic) ? read_npy(file, keeper) : read_matrix_market(file, keeper);
  require_agreement(team, file.checksum(), path);
  return std::move(keeper).take();
}

void require_same_everywhere(const Team& team, const AnyView& b, const path& path) {
  require_agreement(
      team, crc32_z(0, reinterpret_cast<const Bytef*>(b.data), b.rows * b.columns * b.type.bytes()), path);
}

}  // namespace headroom::mpi
