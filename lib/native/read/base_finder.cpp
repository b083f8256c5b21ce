// Follows the recorded path, or the caller's word on where the base has moved.
#include "native/read/base_finder.h"

#include <algorithm>

#include "core/fail.h"
#include "io/read_hints.h"
#include "os/paths.h"

namespace tensorctl::native {
namespace {

OpenedBase absent_base(const Location& place, std::string_view why) {
  Error problem(ErrorCode::not_found, text("it needs its base {}, {}", quote(place.label()), why));
  return {.place = place, .problem = std::move(problem.set_remedy(Remedy::moved_base))};
}

OpenedBase open_at(const Location& place, const BaseFinder& finder, LoadOptions options) {
  if (!is_file_or_folder(place)) return absent_base(place, "which is missing");
  --options.limits.max_bases;
  try {
    return {place, open_as_base(finder.opener, place, std::move(options))};
  } catch (const Error& error) {
    if (error.code() == ErrorCode::limit || is_network_error(error)) throw;
    // The cause could quote a file that only the checkpoint chose.
    return {.place = place,
            .problem = Error(error.code(), text("it needs its base {}, which does not open here (verifying the base "
                                                "says more)",
                                                quote(place.label())))};
  }
}

OpenedBase open_recorded(const Key& relative, const BaseFinder& finder, const LoadOptions& options) {
  if (finder.place.is_nowhere()) return absent_base({nullptr, relative}, "and has no folder to look in");
  if (!is_within_reach(relative))
    return absent_base({nullptr, relative}, "which lies outside the folders that a checkpoint may name");
  return open_at(place_beside(anchor_of(finder.place, relative), relative), finder, options);
}

bool has_broken_chain(const Checkpoint& base) {
  return !base.origin.bases.empty() && base.origin.bases.back().format.empty();
}

OpenedBase find_base(const Key& relative, const BaseFinder& finder, const LoadOptions& options) {
  if (finder.open_already != nullptr) return {{nullptr, relative}, *finder.open_already};
  LoadOptions plain = options;
  plain.moved_base.clear();
  OpenedBase base = open_recorded(relative, finder, plain);
  if (options.moved_base.empty()) return base;
  if (!base.problem && has_broken_chain(base.checkpoint)) return open_recorded(relative, finder, options);
  const Location moved = finder.opener.locate(options.moved_base);
  const Key name = relative.filename();
  const bool is_inside = name != ".." && is_file_or_folder(moved / name);
  return open_at(is_inside ? moved / name : moved, finder, plain);
}

}  // namespace

bool is_within_reach(const Key& relative) {
  // On Windows, "C:name" and "/name" are not absolute, and still start elsewhere.
  if (relative.empty() || relative.has_root_path()) return false;
  if (relative.native().find(Key::value_type{}) != std::string::npos) return false;
  return std::find(std::next(relative.begin()), relative.end(), "..") == relative.end();
}

bool is_file_or_folder(const Location& place) {
  const FileKind kind = place.stat().kind;
  return kind == FileKind::file || kind == FileKind::folder;
}

Location anchor_of(const Location& file, const Key& relative) {
  if (file.stat_entry().kind != FileKind::link) return file;
  const Location target = file.at(file.store()->real_key(file.key()));
  return is_file_or_folder(target.beside(relative)) ? target : file;
}

Location place_beside(const Location& anchor, const Key& relative) {
  Location folder = anchor.folder();
  if (*relative.begin() != "..") return folder / relative;
  // ".." undoes the last step of a path only if that step is a real folder.
  if (folder.stat_entry().kind == FileKind::link) folder = folder.at(folder.store()->real_key(folder.key()));
  const std::string last_step = folder.name();
  if (last_step.empty() || last_step == "." || last_step == "..") return folder / relative;
  Key below;
  for (auto step = std::next(relative.begin()); step != relative.end(); ++step) below /= *step;
  return below.empty() ? folder.folder() : folder.beside(below);
}

Checkpoint open_as_base(const Opener& opener, const Location& place, LoadOptions options) {
  options.salvage = false;
  try {
    return opener.open(place, options);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_argument) throw;
    options.salvage = true;
    return opener.open(place, options);
  }
}

OpenedBase open_base(const std::string& relative, const BaseFinder& finder, const LoadOptions& options,
                     Origin& origin) {
  if (options.limits.max_bases == 0) {
    fail(ErrorCode::limit, "the chain of bases is longer than the limit max_bases, or goes in a circle");
  }
  OpenedBase base = find_base(os::path_from_utf8(relative), finder, options);
  const Origin& theirs = base.checkpoint.origin;
  BaseLink& link = origin.bases.emplace_back(BaseLink{base.place.label(), theirs.format});
  link.store = base.place.store();
  for (const SourceFile& file : theirs.files) {
    link.files.push_back(file.path);
    link.byte_size += file.byte_size;
  }
  origin.bases.insert(origin.bases.end(), theirs.bases.begin(), theirs.bases.end());
  if (base.problem) origin.notes.push_back(base.problem->detail());
  if (has_broken_chain(base.checkpoint))
    origin.notes.push_back(
        text("further down its chain, it needs {}, which does not open", quote(origin.bases.back().path)));
  return base;
}

}  // namespace tensorctl::native
