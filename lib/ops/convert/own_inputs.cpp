// Gathers the inputs and their bases, and sets apart those that the output names.
#include "ops/convert/own_inputs.h"

#include <algorithm>

#include "catalog/open.h"
#include "catalog/weights_names.h"
#include "core/fail.h"
#include "io/origin_places.h"
#include "io/read_hints.h"
#include "native/write/dependents.h"

namespace tensorctl {
namespace {

/// None where it does not open.
std::vector<Location> files_opened_by(const Location& entry, const Limits& limits) {
  std::vector<Location> files;
  try {
    const Checkpoint opened = load(entry, {.limits = limits, .salvage = true});
    for (const SourceFile& file : opened.origin.files) files.push_back(location_of(file));
  } catch (const Error& error) {
    if (is_network_error(error)) throw;
    files.clear();
  }
  return files;
}

}  // namespace

const OwnInputs::Known& OwnInputs::known() {
  if (known_) return *known_;
  Known& known = known_.emplace();
  for (const SourceFile& file : origin_.files) known.inputs.add_with_links(location_of(file));
  native::Dependents chains(catalog_opener);
  chains.follow(origin_);
  for (const native::Dependent& link : chains.all()) {
    for (const Location& file : chains.files_of(link.base)) known.bases.add_with_links(file);
  }
  return known;
}

// A file that is only named like a shard is no part of the old output, and one shard that is read is not all of it.
FileSet OwnInputs::find_named_files() {
  FileSet named;
  const auto add_if_wholly_read = [&](const Location& entry, const std::vector<Location>& files) {
    const auto is_read = [&](const Location& file) { return is_input(file) || is_base(file); };
    if (files.empty() || !std::all_of(files.begin(), files.end(), is_read)) return;
    named.add(entry);
    for (const Location& file : files) named.add(file);
  };
  const Location& path = destination_.file;
  named.add(path);
  add_if_wholly_read(path, files_opened_by(path, origin_.limits));
  if (destination_.folder) add_if_wholly_read(path, files_opened_by(*destination_.folder, origin_.limits));
  for (const std::string& name : path.folder().list()) {
    const Location entry = path.beside(name);
    if (whole_name(name) != path.name() || kind_of_name(name) == NameKind::side_file || named.contains(entry)) continue;
    const std::vector<Location> files = files_opened_by(entry, origin_.limits);
    if (files.size() > 1 || name.ends_with(index_suffix)) add_if_wholly_read(entry, files);
  }
  return named;
}

bool OwnInputs::must_stay(const Location& path) {
  if (path.key() == destination_.file.key() || (!is_input(path) && !is_base(path))) return false;
  if (!named_) named_ = find_named_files();
  return !named_->contains(path);
}

void OwnInputs::require_not_among(const FileSet& old_files) {
  for (const FileSet* needed : {&known().inputs, &known().bases}) {
    for (const Location& old : old_files.shared_with(*needed)) {
      if (!must_stay(old)) continue;
      in_file(old.label(), [&] {
        fail(ErrorCode::invalid_argument, "a part of the output would replace this file, which {}; write elsewhere",
             is_input(old) ? "is an input" : "an input needs as a base");
      });
    }
  }
}

}  // namespace tensorctl
