#include "ops/convert/own_inputs.h"

#include <algorithm>

#include "catalog/layouts/model_folder.h"
#include "core/fail.h"
#include "formats/kit/file_names.h"
#include "native/write/dependents.h"

namespace tensorctl {
namespace {

namespace fs = std::filesystem;

/// None where it does not open.
std::vector<fs::path> files_opened_by(const fs::path& entry, const Limits& limits) {
  std::vector<fs::path> files;
  try {
    const Checkpoint opened = load(entry, {.limits = limits, .salvage = true});
    for (const SourceFile& file : opened.origin.files) files.emplace_back(file.path);
  } catch (const Error&) {
    files.clear();
  }
  return files;
}

}  // namespace

const OwnInputs::Known& OwnInputs::known() {
  if (known_) return *known_;
  Known& known = known_.emplace();
  for (const SourceFile& file : origin_.files) known.inputs.add_with_links(file.path);
  native::Dependents chains(load);
  chains.follow(origin_);
  for (const native::Dependent& link : chains.all()) {
    for (const fs::path& file : chains.files_of(link.base)) known.bases.add_with_links(file);
  }
  return known;
}

// A file that is only named like a shard is no part of the old output, and one shard that is read is not all of it.
FileSet OwnInputs::find_named_files() {
  FileSet named;
  const auto add_if_wholly_read = [&](const fs::path& entry, const std::vector<fs::path>& files) {
    const auto is_read = [&](const fs::path& file) { return is_input(file) || is_base(file); };
    if (files.empty() || !std::all_of(files.begin(), files.end(), is_read)) return;
    named.add(entry);
    for (const fs::path& file : files) named.add(file);
  };
  const fs::path& path = destination_.path;
  named.add(path);
  add_if_wholly_read(path, files_opened_by(path, origin_.limits));
  if (destination_.folder) add_if_wholly_read(path, files_opened_by(*destination_.folder, origin_.limits));
  for (const std::string& name : list_folder(folder_of(path))) {
    const fs::path entry = path.parent_path() / name;
    if (whole_name(name) != path.filename() || is_side_file_name(name) || named.contains(entry)) continue;
    const std::vector<fs::path> files = files_opened_by(entry, origin_.limits);
    if (files.size() > 1 || name.ends_with(index_suffix)) add_if_wholly_read(entry, files);
  }
  return named;
}

bool OwnInputs::must_stay(const fs::path& path) {
  if (path == destination_.path || (!is_input(path) && !is_base(path))) return false;
  if (!named_) named_ = find_named_files();
  return !named_->contains(path);
}

void OwnInputs::require_spared_by(const Transaction& transaction) {
  for (const fs::path& old : transaction.old_files()) {
    if (!must_stay(old)) continue;
    in_file(old.string(), [&] {
      fail(ErrorCode::invalid_argument, "a part of the output would replace this file, which {}; write elsewhere",
           is_input(old) ? "is an input" : "an input needs as a base");
    });
  }
}

}  // namespace tensorctl
