// libarchive and what it links reserve about 40 MB, which most jobs never need and `ulimit -v` would count.
// So only a module links it, and that is opened for the first file that needs it.
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include <filesystem>
#include <memory>
#include <string>

namespace headroom::io {

/// libarchive's functions, without their prefix. Only the module can fill this in.
struct Libarchive {
  decltype(&archive_read_new) read_new = archive_read_new;
  decltype(&archive_read_free) read_free = archive_read_free;
  decltype(&archive_read_support_filter_bzip2) support_bzip2 = archive_read_support_filter_bzip2;
  decltype(&archive_read_support_filter_xz) support_xz = archive_read_support_filter_xz;
  decltype(&archive_read_support_filter_zstd) support_zstd = archive_read_support_filter_zstd;
  decltype(&archive_read_support_format_empty) support_empty = archive_read_support_format_empty;
  decltype(&archive_read_support_format_raw) support_raw = archive_read_support_format_raw;
  decltype(&archive_read_support_format_tar) support_tar = archive_read_support_format_tar;
  decltype(&archive_read_support_format_zip_seekable) support_zip = archive_read_support_format_zip_seekable;
  decltype(&archive_read_open) read_open = archive_read_open;
  decltype(&archive_read_open_memory) read_open_memory = archive_read_open_memory;
  decltype(&archive_read_next_header) read_next_header = archive_read_next_header;
  decltype(&archive_read_header_position) read_header_position = archive_read_header_position;
  decltype(&archive_read_data_block) read_data_block = archive_read_data_block;
  decltype(&archive_filter_bytes) filter_bytes = archive_filter_bytes;
  decltype(&archive_filter_count) filter_count = archive_filter_count;
  decltype(&archive_format_name) format_name = archive_format_name;
  decltype(&archive_errno) error_number = archive_errno;
  decltype(&archive_error_string) error_string = archive_error_string;
  decltype(&archive_entry_filetype) entry_filetype = archive_entry_filetype;
  decltype(&archive_entry_hardlink) entry_hardlink = archive_entry_hardlink;
  decltype(&archive_entry_is_encrypted) entry_is_encrypted = archive_entry_is_encrypted;
  decltype(&archive_entry_pathname) entry_pathname = archive_entry_pathname;
  decltype(&archive_entry_size) entry_size = archive_entry_size;
  decltype(&archive_entry_sparse_count) entry_sparse_count = archive_entry_sparse_count;
};

/// Throws MachineError where the module cannot be opened.
const Libarchive& libarchive();

using ArchiveHandle = std::unique_ptr<archive, int (*)(archive*)>;

/// Makes a handle that supports no format or filter yet.
ArchiveHandle new_archive_handle();

/// The last error in lower case, to tell its kind. Throws MachineError if it was for want of memory.
std::string failure_of(archive* handle, const std::filesystem::path& path);

}  // namespace headroom::io
