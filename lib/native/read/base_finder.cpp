#include "native/read/base_finder.h"

#include <algorithm>

#include "core/fail.h"

namespace tensorctl::native {
namespace {

namespace fs = std::filesystem;

OpenedBase absent_base(const std::string& path, std::string_view why) {
  return {.path = path,
          .problem = Error(ErrorCode::not_found,
                           text("it needs its base {}, {} (--moved-base says where it is)", quote(path), why))};
}

OpenedBase open_at(const fs::path& path, const BaseFinder& finder, LoadOptions options) {
  if (!is_file_or_folder(path)) return absent_base(path.string(), "which is missing");
  --options.limits.max_bases;
  options.salvage = false;
  try {
    return {path.string(), finder.open(path, options)};
  } catch (const Error& error) {
    if (error.code() == ErrorCode::limit) throw;
    // The cause could quote a file that only the checkpoint chose.
    return {.path = path.string(),
            .problem = Error(
                error.code(),
                text("it needs its base {}, which does not open here (\"tensorctl verify\" on the base says more)",
                     quote(path.string())))};
  }
}

OpenedBase open_recorded(const std::string& relative, const BaseFinder& finder, const LoadOptions& options) {
  if (finder.path.empty()) return absent_base(relative, "and has no folder to look in");
  if (!is_within_reach(relative))
    return absent_base(relative, "which lies outside the folders that a checkpoint may name");
  return open_at(place_beside(anchor_of(finder.path, relative), relative), finder, options);
}

bool has_broken_chain(const Checkpoint& base) {
  return !base.origin.bases.empty() && base.origin.bases.back().format.empty();
}

OpenedBase find_base(const std::string& relative, const BaseFinder& finder, const LoadOptions& options) {
  if (finder.open_already != nullptr) return {relative, *finder.open_already};
  LoadOptions plain = options;
  plain.moved_base.clear();
  OpenedBase base = open_recorded(relative, finder, plain);
  if (options.moved_base.empty()) return base;
  if (!base.problem && has_broken_chain(base.checkpoint)) return open_recorded(relative, finder, options);
  const fs::path name = fs::path(relative).filename();
  const bool is_inside = name != ".." && is_file_or_folder(options.moved_base / name);
  return open_at(is_inside ? options.moved_base / name : options.moved_base, finder, plain);
}

}  // namespace

bool is_within_reach(const fs::path& relative) {
  if (relative.empty() || relative.is_absolute() || relative.native().find('\0') != std::string::npos) return false;
  return std::find(std::next(relative.begin()), relative.end(), "..") == relative.end();
}

bool is_file_or_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) || fs::is_directory(path, ignored);
}

fs::path anchor_of(const fs::path& file, const fs::path& relative) {
  if (std::error_code error; fs::is_symlink(file, error)) {
    fs::path target = fs::canonical(file, error);
    if (!error && is_file_or_folder(target.parent_path() / relative)) return target;
  }
  return file;
}

fs::path place_beside(const fs::path& anchor, const fs::path& relative) {
  fs::path folder = anchor.parent_path();
  // With an empty folder, a file that is called "-" would be taken for standard input.
  if (*relative.begin() != "..") return folder / (folder.empty() && relative == "-" ? "./-" : relative);
  // ".." undoes the last step of a path only if that step is a real folder.
  if (std::error_code error; fs::is_symlink(folder, error)) {
    folder = fs::canonical(folder, error);
    if (error) return anchor.parent_path() / relative;
  }
  if (!folder.has_filename() || folder.filename() == "." || folder.filename() == "..") return folder / relative;
  fs::path place = folder.parent_path();
  for (auto step = std::next(relative.begin()); step != relative.end(); ++step) place /= *step;
  return place.empty() || place == "-" ? "." / place : place;
}

OpenedBase open_base(const std::string& relative, const BaseFinder& finder, const LoadOptions& options,
                     Origin& origin) {
  if (options.limits.max_bases == 0) {
    fail(ErrorCode::limit, "the chain of bases is longer than the limit max_bases, or goes in a circle");
  }
  OpenedBase base = find_base(relative, finder, options);
  const Origin& theirs = base.checkpoint.origin;
  BaseLink& link = origin.bases.emplace_back(BaseLink{base.path, theirs.format});
  for (const SourceFile& file : theirs.files) link.files.push_back(file.path);
  origin.bases.insert(origin.bases.end(), theirs.bases.begin(), theirs.bases.end());
  if (base.problem) origin.notes.push_back(base.problem->detail());
  if (has_broken_chain(base.checkpoint))
    origin.notes.push_back(
        text("further down its chain, it needs {}, which does not open", quote(origin.bases.back().path)));
  return base;
}

}  // namespace tensorctl::native
