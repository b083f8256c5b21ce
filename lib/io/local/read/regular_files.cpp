// Opens and examines regular files, without ever waiting on a pipe.
#include "io/local/read/regular_files.h"

#include <cerrno>

#include "core/checked.h"
#include "io/local/read/file_range.h"
#include "os/paths.h"

namespace tensorctl {
namespace {

std::uint64_t regular_file_size(const Descriptor& file, const std::string& label) {
  const FileStatus status = status_of(file, label);
  if (status.kind != FileKind::file) {
    in_file(label, [&] {
      fail(ErrorCode::unsupported, "this is a {}, and the embedded reader needs a regular file here",
           status.kind == FileKind::folder ? "folder" : "pipe or device");
    });
  }
  return status.byte_size;
}

}  // namespace

FileStatus RegularFiles::stat(const Key& key, bool follows_links) const {
  const Key here = key.empty() ? "." : "";
  const std::optional<os::FileFacts> facts = os::find_facts(key.empty() ? here : key, follows_links);
  if (facts) return status_from(*facts);
  return {errno == ENOENT || errno == ENOTDIR ? FileKind::missing : FileKind::unknown};
}

StoragePtr RegularFiles::open(const Key& key, const OpenOptions& options) const {
  const std::string label = os::utf8_of(key);
  Descriptor file = os::open_for_reading(key);
  const std::uint64_t byte_size = regular_file_size(file, label);
  return open_file_range(std::move(file), 0, byte_size, options, label);
}

void RegularFiles::list(const Key& folder, const Visit& visit) const {
  const Key place = folder.empty() ? "." : folder;
  const std::optional<std::vector<std::string>> names = os::find_names_in(place);
  if (!names) fail_with_errno({}, "list the folder");
  for (const std::string& name : *names) {
    if (!visit(name, stat(place / os::path_from_utf8(name), false).kind)) return;
  }
}

Key RegularFiles::real_key(const Key& key) const { return os::find_real_path(key).value_or(key); }

StoragePtr open_descriptor_range(int descriptor, std::uint64_t offset, std::uint64_t byte_size,
                                 const OpenOptions& options, const std::string& label) {
  Descriptor file = os::duplicate(descriptor);
  if (const std::uint64_t file_size = regular_file_size(file, label); !fits_within(offset, byte_size, file_size)) {
    in_file(label, [&] {
      fail(ErrorCode::invalid_argument, "{} bytes at offset {} are outside a file of {} bytes", byte_size, offset,
           file_size);
    });
  }
  return open_file_range(std::move(file), offset, byte_size, options, label);
}

}  // namespace tensorctl
