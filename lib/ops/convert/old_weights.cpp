// Tries out in memory what the folder would open as.
#include "ops/convert/old_weights.h"

#include <algorithm>
#include <set>

#include "catalog/folder/json_file.h"
#include "catalog/layouts/model_folder.h"
#include "catalog/open.h"
#include "catalog/weights_names.h"
#include "core/fail.h"
#include "io/memory/memory_store.h"
#include "io/origin_places.h"
#include "io/read_hints.h"

namespace tensorctl {
namespace {

// So that writing into a folder with a data set does not take a look at each sample.
constexpr std::size_t most_other_names = 1024;

/// True if both are the usual name of one kind of model, each in its format.
bool is_same_kind_of_model(const std::string& name, const std::string& own_name) {
  const std::string whole = whole_name(name);
  return whole == conventional_name(own_name, Key(whole).extension().string());
}

/// What a folder opens as.
struct FolderOpening {
  /// The files directly in it that take part, the entry first.
  std::vector<std::string> names;
  /// True for a checkpoint that is named by its folder, such as a set of rank files.
  bool is_whole_folder = false;
  /// Why it does not open.
  std::string problem;
};

FolderOpening try_to_open(const Location& folder) {
  FolderOpening opening;
  const auto add = [&](const Location& file) {
    const std::string name = file.name();
    if (file.folder().key() == folder.key() && (opening.names.empty() || opening.names.front() != name))
      opening.names.push_back(name);
  };
  try {
    if (const std::optional<Location> entry = find_whole_entry(list_folder(folder))) {
      opening.is_whole_folder = true;
      add(*entry);
    }
    const Checkpoint opened = load(folder);
    for (const SourceFile& file : opened.origin.files) add(location_of(file));
  } catch (const Error& error) {
    if (is_network_error(error)) throw;
    add(folder.labelled(error.file()));
    opening.problem = printable(error.detail());
  }
  return opening;
}

/// Gives `folder` the files that the output will have, with one value in them.
void write_stand_in(const Destination& destination, const Location& folder) {
  const Key path = folder.key() / destination.file.name();
  const std::unique_ptr<Transaction> transaction = folder.store()->begin({.overwrite = true});
  try {
    Checkpoint sample;
    sample.add({.name = "w", .shape = {1}, .storage = make_storage(std::vector<float>(1))});
    destination.format->write(sample, {*transaction, path, {.threads = 1}, std::nullopt, true, catalog_opener});
  } catch (const Error&) {
    // The format needs a graph. An empty file does too, since the error of opening it names it.
    transaction->create(path);
  }
  transaction->commit();
}

class OldWeights {
 public:
  OldWeights(const Destination& destination, OwnInputs& inputs, std::vector<std::string>& warnings)
      : folder_(destination.file.folder()),
        own_name_(destination.file.name()),
        destination_(destination),
        inputs_(inputs),
        warnings_(warnings) {
    if (folder_.is_folder()) names_ = folder_.list();
    // An index goes before its shards, so that a crash in between leaves nothing that seems whole.
    std::stable_partition(names_.begin(), names_.end(),
                          [](const std::string& name) { return name.ends_with(index_suffix); });
  }

  void add_namesakes() {
    for (const std::string& name : names_with_whole(own_name_)) {
      if (!inputs_.must_stay(folder_ / name)) old_.push_back(name);
    }
  }

  /// Those that loaders prefer by their names. False if an input is among them.
  bool add_preferred() {
    std::set<std::string> wholes;
    for (const std::string& name : names_) {
      if (is_loaded_instead_of(whole_name(name), own_name_)) wholes.insert(whole_name(name));
    }
    bool is_clear = true;
    for (const std::string& whole : wholes) {
      const std::vector<std::string> set = names_with_whole(whole);
      if (is_kept_input(set)) {
        is_clear = false;
      } else {
        old_.insert(old_.end(), set.begin(), set.end());
      }
    }
    return is_clear;
  }

  /// Opens a model of the folder as it will be, and takes away what it opens as until that is the output.
  void add_hiding(const Location& companion_folder) {
    const std::vector<Location> neighbours = find_neighbours(companion_folder);
    if (neighbours.empty()) return;
    const auto memory = std::make_shared<MemoryStore>();
    const Location model = memory->at("folder");
    write_stand_in(destination_, model);
    const std::vector<std::string> ours = model.list();
    for (const Location& neighbour : neighbours) {
      // The config that is written will not name other weights.
      if (neighbour.name() != config_name) memory->mount(model.key() / neighbour.name(), neighbour);
    }

    const auto is_in = [](const std::vector<std::string>& list, const std::string& name) {
      return std::find(list.begin(), list.end(), name) != list.end();
    };
    for (std::vector<std::string> hiding;;) {
      const FolderOpening opening = try_to_open(model);
      const std::string first = opening.names.empty() ? "" : opening.names.front();
      if (is_in(ours, first)) return static_cast<void>(old_.insert(old_.end(), hiding.begin(), hiding.end()));
      const bool is_usual = !opening.is_whole_folder && is_same_kind_of_model(first, own_name_);
      if (!is_in(names_, first) || is_in(hiding, first) || (!opening.problem.empty() && !is_usual))
        return warn_of(opening.problem.empty() ? "it opens as other weights" : opening.problem);
      const std::vector<std::string> set = is_usual ? names_with_whole(whole_name(first)) : opening.names;
      if (is_kept_input(set)) return;
      if (!is_usual && !opening.is_whole_folder) refuse(first, "and is not an older form of it");
      for (const std::string& name : set) {
        memory->remove(model.key() / name);
        hiding.push_back(name);
      }
    }
  }

  [[nodiscard]] std::vector<Location> paths() const {
    std::vector<Location> paths;
    for (const std::string& name : old_) paths.push_back(folder_ / name);
    return paths;
  }

 private:
  [[nodiscard]] std::vector<std::string> names_with_whole(const std::string& whole) const {
    std::vector<std::string> found;
    std::copy_if(names_.begin(), names_.end(), std::back_inserter(found),
                 [&](const std::string& name) { return whole_name(name) == whole; });
    return found;
  }

  /// What will lie beside the output: the files that stay, and those that are copied from the input's folder.
  [[nodiscard]] std::vector<Location> find_neighbours(const Location& companion_folder) const {
    const std::set<std::string> leaving(old_.begin(), old_.end());
    std::vector<Location> neighbours;
    std::size_t others = 0;
    for (const std::string& name : names_) {
      if (!leaving.contains(name) && !is_temporary_name(name) &&
          (is_weights_name(name) || ++others <= most_other_names))
        neighbours.push_back(folder_ / name);
    }
    if (!companion_folder.is_folder()) return neighbours;
    for (const std::string& name : companion_folder.list()) {
      if (!name.starts_with('.') && !is_weights_name(name) && ++others <= most_other_names)
        neighbours.push_back(companion_folder / name);
    }
    return neighbours;
  }

  /// For a set of files that hides the output. Throws if an input needs it as a base.
  bool is_kept_input(const std::vector<std::string>& set) {
    if (std::any_of(set.begin(), set.end(),
                    [&](const std::string& name) { return inputs_.is_input(folder_ / name); })) {
      warnings_.push_back(
          text("kept the input {}, which is loaded from this folder before {}", quote(set.front()), quote(own_name_)));
      return true;
    }
    for (const std::string& name : set) {
      if (inputs_.is_base(folder_ / name)) refuse(name, "and an input needs it as a base");
    }
    return false;
  }

  void refuse(const std::string& name, std::string_view why_it_stays) const {
    in_file((folder_ / name).label(), [&] {
      fail(ErrorCode::invalid_argument,
           "it would be loaded instead of the output, {}; write to another folder, or name a file as the output",
           why_it_stays);
    });
  }

  void warn_of(std::string_view reason) {
    warnings_.push_back(text("the folder {} will not open as the output, so open the output by its file: {}",
                             quote(folder_.label()), reason));
  }

  Location folder_;
  std::string own_name_;
  const Destination& destination_;
  OwnInputs& inputs_;
  std::vector<std::string>& warnings_;
  std::vector<std::string> names_;
  std::vector<std::string> old_;
};

}  // namespace

std::vector<Location> find_old_weights(const Destination& destination, const Origin& origin, bool is_sharded,
                                       OwnInputs& inputs, std::vector<std::string>& warnings) {
  if (!destination.folder && !is_sharded) return {destination.file};
  OldWeights old(destination, inputs, warnings);
  old.add_namesakes();
  if (destination.folder && !destination.is_named_by_config && old.add_preferred()) old.add_hiding(folder_of(origin));
  return old.paths();
}

bool stands_for_folder(const Destination& destination) {
  const std::string name = destination.file.name();
  return destination.folder || is_same_kind_of_model(name, name);
}

}  // namespace tensorctl
