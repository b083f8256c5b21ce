#include "ops/convert/old_weights.h"

#include <algorithm>
#include <set>

#include "catalog/layouts/model_folder.h"
#include "catalog/table.h"
#include "core/fail.h"
#include "formats/kit/file_names.h"
#include "io/local/write/folder_model.h"

namespace tensorctl {
namespace {

namespace fs = std::filesystem;

// So that writing into a folder with a data set does not take a link for each sample.
constexpr std::size_t most_other_names = 1024;

/// True if both are the usual name of one kind of model, each in its format.
bool is_same_kind_of_model(const std::string& name, const std::string& own_name) {
  const std::string whole = whole_name(name);
  return whole == conventional_name(own_name, fs::path(whole).extension().string());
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

FolderOpening try_to_open(const fs::path& folder) {
  FolderOpening opening;
  const auto add = [&](const fs::path& file) {
    if (file.parent_path() == folder && (opening.names.empty() || opening.names.front() != file.filename()))
      opening.names.push_back(file.filename());
  };
  try {
    for (const InputFormat* format : all_input_formats()) {
      const auto entry = format->find_entry != nullptr ? format->find_entry(folder) : std::nullopt;
      if (!entry) continue;
      opening.is_whole_folder = true;
      add(*entry);
      break;
    }
    const Checkpoint opened = load(folder);
    for (const SourceFile& file : opened.origin.files) add(file.path);
  } catch (const Error& error) {
    add(error.file());
    opening.problem = printable(error.detail());
  }
  return opening;
}

/// Gives `folder` the files that the output will have, with one value in them.
void write_stand_in(const Destination& destination, const fs::path& folder) {
  const fs::path path = folder / destination.path.filename();
  Transaction transaction({.overwrite = true, .sync = false});
  try {
    Checkpoint sample;
    sample.add({.name = "w", .shape = {1}, .storage = make_storage(std::vector<float>(1))});
    destination.format->write(sample, {transaction, path, {.sync = false, .threads = 1}, std::nullopt, true});
  } catch (const Error&) {
    // The format needs a graph. An empty file does too, since the error of opening it names it.
    transaction.create(path);
  }
  transaction.commit();
}

class OldWeights {
 public:
  OldWeights(const Destination& destination, OwnInputs& inputs, std::vector<std::string>& warnings)
      : folder_(destination.path.parent_path()),
        own_name_(destination.path.filename()),
        destination_(destination),
        inputs_(inputs),
        warnings_(warnings) {
    if (find_id(folder_of(destination.path))) names_ = list_folder(folder_of(destination.path));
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
  void add_hiding(const fs::path& companion_folder) {
    const std::vector<fs::path> neighbours = find_neighbours(companion_folder);
    if (neighbours.empty()) return;
    const FolderModel model;
    if (model.path().empty()) return warn_of("there is no temporary folder to try that in (set TMPDIR)", "may");
    write_stand_in(destination_, model.path());
    const std::vector<std::string> ours = list_folder(model.path());
    for (const fs::path& neighbour : neighbours) model.link(neighbour);

    const auto is_in = [](const std::vector<std::string>& list, const std::string& name) {
      return std::find(list.begin(), list.end(), name) != list.end();
    };
    for (std::vector<std::string> hiding;;) {
      const FolderOpening opening = try_to_open(model.path());
      const std::string first = opening.names.empty() ? "" : opening.names.front();
      if (is_in(ours, first)) return static_cast<void>(old_.insert(old_.end(), hiding.begin(), hiding.end()));
      const bool is_usual = !opening.is_whole_folder && is_same_kind_of_model(first, own_name_);
      if (!is_in(names_, first) || is_in(hiding, first) || (!opening.problem.empty() && !is_usual))
        return warn_of(opening.problem.empty() ? "it opens as other weights" : opening.problem, "will");
      const std::vector<std::string> set = is_usual ? names_with_whole(whole_name(first)) : opening.names;
      if (is_kept_input(set)) return;
      if (!is_usual && !opening.is_whole_folder) refuse(first, "and is not an older form of it");
      for (const std::string& name : set) {
        model.unlink(name);
        hiding.push_back(name);
      }
    }
  }

  [[nodiscard]] std::vector<fs::path> paths() const {
    std::vector<fs::path> paths;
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
  [[nodiscard]] std::vector<fs::path> find_neighbours(const fs::path& companion_folder) const {
    const std::set<std::string> leaving(old_.begin(), old_.end());
    std::vector<fs::path> neighbours;
    std::size_t others = 0;
    for (const std::string& name : names_) {
      if (!leaving.contains(name) && !is_temporary_name(name) &&
          (is_weights_name(name) || ++others <= most_other_names))
        neighbours.push_back(folder_ / name);
    }
    if (companion_folder.empty() || !find_id(companion_folder)) return neighbours;
    for (const std::string& name : list_folder(companion_folder)) {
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
    in_file((folder_ / name).string(), [&] {
      fail(ErrorCode::invalid_argument,
           "it would be loaded instead of the output, {}; write to another folder, or name a file as the output",
           why_it_stays);
    });
  }

  void warn_of(std::string_view reason, std::string_view verb) {
    warnings_.push_back(text("the folder {} {} not open as the output, so open the output by its file: {}",
                             quote(folder_.string()), verb, reason));
  }

  fs::path folder_;
  std::string own_name_;
  const Destination& destination_;
  OwnInputs& inputs_;
  std::vector<std::string>& warnings_;
  std::vector<std::string> names_;
  std::vector<std::string> old_;
};

}  // namespace

std::vector<fs::path> find_old_weights(const Destination& destination, const Origin& origin, bool is_sharded,
                                       OwnInputs& inputs, std::vector<std::string>& warnings) {
  if (!destination.folder && !is_sharded) return {destination.path};
  OldWeights old(destination, inputs, warnings);
  old.add_namesakes();
  if (destination.folder && old.add_preferred()) old.add_hiding(origin.folder);
  return old.paths();
}

bool stands_for_folder(const Destination& destination) {
  const std::string name = destination.path.filename();
  return destination.folder || is_same_kind_of_model(name, name);
}

}  // namespace tensorctl
