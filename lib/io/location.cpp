// Derives locations, and guards against names that lead out of their folder.
#include "io/location.h"

#include <algorithm>

#include "core/fail.h"
#include "os/paths.h"

namespace tensorctl {

std::string Location::name() const { return os::utf8_of(key_.filename()); }

std::string Location::label() const {
  if (!store_) return os::utf8_of(key_);
  return store_->prefix().empty() && key_.empty() ? "." : store_->prefix() + os::utf8_of(key_);
}

bool Location::is_standard_stream() const {
  const Key::string_type& name = key_.native();
  return store_ && store_->prefix().empty() &&
         std::equal(name.begin(), name.end(), standard_stream_path.begin(), standard_stream_path.end());
}

bool Location::is_in_store_of(const Location& other) const {
  return store_ && other.store_ && store_->prefix() == other.store_->prefix();
}

Location Location::operator/(const Key& name) const {
  Location child = at(key_ / name);
  // A file that is called "-" is not standard input.
  return child.is_standard_stream() ? at("./-") : child;
}

Location Location::labelled(std::string_view label) const {
  if (store_ && label.starts_with(store_->prefix())) label.remove_prefix(store_->prefix().size());
  return at(os::path_from_utf8(label));
}

Location Location::inside(const std::string& untrusted) const {
  Key relative = os::path_from_utf8(untrusted);
  const auto climbs = [&] { return std::find(relative.begin(), relative.end(), "..") != relative.end(); };
  if (climbs()) relative = relative.lexically_normal();
  // On Windows, "C:name" and "/name" are not absolute, and still start elsewhere.
  if (untrusted.empty() || untrusted.find('\0') != std::string::npos || relative.has_root_path() || climbs()) {
    fail(ErrorCode::corrupt, "the path {} leads outside the model's folder", quote(untrusted));
  }
  Location file = *this / relative;
  // Opening one would wait for a writer for ever. Only a disk has them, and asking a server takes time.
  if (store_ && store_->prefix().empty() && file.stat().kind == FileKind::pipe)
    fail(ErrorCode::corrupt, "{} is a named pipe, not a file", quote(untrusted));
  return file;
}

std::optional<FileId> Location::find_id() const {
  const FileStatus status = stat();
  return status.kind == FileKind::missing || status.kind == FileKind::unknown ? std::nullopt : std::optional(status.id);
}

std::vector<std::string> Location::list() const {
  std::vector<std::string> names;
  in_file(label(), [&] {
    store_->list(key_, [&](std::string name, FileKind /*kind*/) {
      names.push_back(std::move(name));
      return true;
    });
  });
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace tensorctl
