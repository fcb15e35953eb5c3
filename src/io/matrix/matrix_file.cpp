#include "io/matrix/matrix_file.hpp"

#include <algorithm>

#include "headroom/io.hpp"
#include "io/bytes/archive.hpp"
#include "io/bytes/compression.hpp"
#include "io/bytes/input_file.hpp"
#include "io/matrix/harwell_boeing.hpp"
#include "io/matrix/matrix_csv.hpp"
#include "io/matrix/matrix_market.hpp"
#include "io/matrix/npy.hpp"
#include "io/text/text.hpp"

namespace headroom {
namespace {

using MatrixWriter = void (*)(io::OutputFile&, const AnyView&);

MatrixWriter writer_for(const std::filesystem::path& path) {
  const std::string ending = io::lowercase(path.extension().string());
  if (ending == ".mtx") return io::write_matrix_market;
  if (ending == ".npy") return io::write_npy;
  if (ending == ".csv" || io::destination_of(path).is_stream) return io::write_matrix_csv;
  io::refuse(path, "the name of a matrix to write must end in .mtx, .npy or .csv");
}

AnyMatrix parse_matrix(std::string_view bytes, const std::filesystem::path& path,
                       io::EntrySink* coordinates) {
  if (bytes.starts_with(io::kNpyMagic)) return io::parse_npy(bytes, path);
  if (!bytes.empty() && io::kNpyMagic.starts_with(bytes)) io::refuse(path, "the file is truncated");
  const io::DecodedText decoded(bytes, path);
  const std::string_view text = decoded.text();
  if (io::is_harwell_boeing(text)) return io::parse_harwell_boeing(text, path, coordinates);
  return io::is_named_as_matrix_market(path) || io::is_matrix_market(text)
             ? io::parse_matrix_market(text, path, coordinates)
             : io::parse_matrix_csv(text, path);
}

void refuse_scipy(const std::vector<io::Member>& members, const std::filesystem::path& path) {
  const auto holds = [&](std::string_view name) {
    return std::ranges::count(members, name, &io::Member::name) > 0;
  };
  if (!holds("format.npy") || !holds("shape.npy") || !holds("data.npy")) return;
  io::refuse(path,
             "this is a sparse matrix of SciPy's; convert it in Python with "
             "scipy.io.mmwrite('A.mtx', scipy.sparse.load_npz('A.npz'))");
}

/// SuiteSparse puts NAME/NAME.mtx or NAME/NAME.rb beside right-hand sides, coordinates and notes.
const io::Member& matrix_among(const std::vector<io::Member>& members, const std::filesystem::path& path) {
  if (members.size() == 1) return members.front();
  refuse_scipy(members, path);
  const auto is_named_as_its_folder = [](const io::Member& member) {
    const std::filesystem::path name = member.name;
    return name.stem() == name.parent_path().filename();
  };
  if (std::ranges::count_if(members, is_named_as_its_folder) != 1)
    io::refuse_archive(path, members, "the matrix");
  return *std::ranges::find_if(members, is_named_as_its_folder);
}

}  // namespace

bool io::is_named_as_matrix_market(const std::filesystem::path& path) {
  return lowercase(without_compression_ending(path).string()).ends_with(".mtx");
}

void io::require_matrix_output(const std::filesystem::path& path) {
  writer_for(path);
  require_writable(path);
}

AnyMatrix io::read_matrix_file(const std::filesystem::path& path, EntrySink* coordinates) {
  const io::InputFile file(path);
  return while_unchanged(file, [&] {
    if (!io::is_archive(file.bytes())) return parse_matrix(file.bytes(), path, coordinates);
    const std::vector<io::Member> members = io::list_archive(file.bytes(), path);
    const io::Member& member = matrix_among(members, path);
    std::string storage;
    return parse_matrix(member.open(storage), member.path_in(path), coordinates);
  });
}

AnyMatrix read_any_matrix(const std::filesystem::path& path) { return io::read_matrix_file(path, nullptr); }

Matrix read_matrix(const std::filesystem::path& path) {
  AnyMatrix matrix = read_any_matrix(path);
  const AnyView view = view_of(matrix);
  if (view.type.is_complex) io::refuse(path, "the matrix is complex; read_any_matrix takes it");
  return view.type.is_single ? converted<double>(view) : std::get<Matrix>(std::move(matrix));
}

void io::write_any_matrix(const std::filesystem::path& path, const AnyView& matrix) {
  const MatrixWriter write = writer_for(path);
  if (matrix.device.is_gpu()) io::refuse(path, "only a matrix in host memory can be written; see Matrix::to");
  if (matrix.rows < 1 || matrix.columns < 1) io::refuse(path, "the matrix to write is empty");
  io::OutputFile file(path);
  write(file, matrix);
  file.commit();
}

void write_matrix(const std::filesystem::path& path, MatrixView<const double> matrix) {
  io::write_any_matrix(path, matrix);
}

void write_matrix(const std::filesystem::path& path, MatrixView<const float> matrix) {
  io::write_any_matrix(path, matrix);
}

void write_matrix(const std::filesystem::path& path, MatrixView<const std::complex<double>> matrix) {
  io::write_any_matrix(path, matrix);
}

void write_matrix(const std::filesystem::path& path, MatrixView<const std::complex<float>> matrix) {
  io::write_any_matrix(path, matrix);
}

}  // namespace headroom
