// Finds the step that the user meant, and reads each of its items under the item's name.
#include "formats/orbax/orbax_reader.h"

#include <algorithm>

#include "containers/json_tree/json_tree.h"
#include "containers/unread_bytes.h"
#include "core/fail.h"
#include "formats/orbax/orbax_folders.h"
#include "formats/orbax/orbax_item.h"
#include "io/folder_files.h"

namespace tensorctl::orbax {
namespace {

class StepReader {
 public:
  explicit StepReader(const Input& entry) : entry_(entry), step_(entry.named_folder) {}

  Checkpoint read() && {
    if (!find_tree_file(step_) && !(step_ / step_mark).is_file()) enter_latest_step();
    require_finished(step_);
    if (const std::optional<Location> tree = find_tree_file(step_)) {
      result_.metadata = read_item(entry_.open_other(*tree), "", result_);
    } else {
      read_items();
    }
    read_step_record();
    return std::move(result_);
  }

 private:
  void enter_latest_step() {
    const Steps steps = find_steps_in(step_, step_.list());
    if (steps.finished.empty()) return;
    std::vector<std::string>& notes = result_.origin.notes;
    if (steps.finished.size() > 1)
      notes.push_back(text("read {}, the latest of {} steps", quote(steps.finished.back()), steps.finished.size()));
    if (!steps.unfinished.empty())
      notes.push_back("not read, since they are unfinished: " + name_list(steps.unfinished));
    step_ = step_ / steps.finished.back();
  }

  void require_finished(const Location& folder) {
    constexpr std::string_view why =
        "this Orbax save is unfinished: it was never committed (interrupted, or in progress?)";
    if (!is_unfinished(folder)) return;
    if (!entry_.options.salvage) in_file(folder.label(), [&] { fail(ErrorCode::not_found, "{}", why); });
    result_.origin.unread.push_back({folder.label(), std::string(why)});
  }

  Value read_json(const Location& place) {
    const Input file = entry_.open_other(place);
    result_.origin.files.push_back(file.source_file(false));
    return in_file(file.label, [&] { return read_json_tree(*file.file, entry_.options.limits); });
  }

  /// An item without arrays, such as a config, the metrics or the state of a data loader. Nothing if it has no JSON.
  std::optional<Value> read_json_item(const Location& item) {
    Map files;
    UnreadGroup others;
    for (const FolderFile& file : list_files_below(item)) {
      if (file.name == "metadata" || file.name == "metrics" || file.name.ends_with(".json")) {
        files.entries.push_back({file.name, read_json(item / file.name)});
      } else if (file.name != "commit_success.txt") {
        others.add(file.name, file.byte_size);
      }
    }
    others.report(item.label(), "file", "of an item that is neither a tree of arrays nor JSON", result_.origin.unread);
    if (files.entries.empty()) return std::nullopt;
    return files.entries.size() == 1 ? std::move(files.entries.front().value) : Value(std::move(files));
  }

  void read_items() {
    std::vector<std::pair<std::string, Location>> trees;
    std::vector<std::string> others;
    for (const std::string& name : step_.list()) {
      if (name.starts_with('.') || !(step_ / name).is_folder()) continue;
      require_finished(step_ / name);
      if (const std::optional<Location> tree = find_tree_file(step_ / name)) {
        trees.emplace_back(name, *tree);
      } else {
        others.push_back(name);
      }
    }
    if (trees.empty())
      fail(ErrorCode::not_found, "this Orbax step has no item with arrays (is its \"_METADATA\" missing?)");
    // The user did not choose the name of such an item.
    const bool is_unnamed =
        trees.size() == 1 && (trees.front().first == "default" || (step_ / "orbax.checkpoint").exists());
    for (const auto& [name, tree] : trees) {
      Value item = read_item(entry_.open_other(tree), is_unnamed ? "" : name, result_);
      if (is_unnamed) {
        result_.metadata = std::move(item);
      } else {
        result_.metadata.set(name, std::move(item));
      }
    }
    for (const std::string& name : others) {
      if (std::optional<Value> item = read_json_item(step_ / name)) add_beside_tree(name, std::move(*item));
    }
  }

  void add_beside_tree(const std::string& key, Value value) {
    Value& tree = result_.metadata;
    if (tree.get_if<Map>() != nullptr && tree.find(key) == nullptr) return tree.set(key, std::move(value));
    if (tree.find(key) == nullptr || *tree.find(key) != value)
      result_.origin.notes.push_back(
          text("the step's {} is not shown, since the tree has no place for it", quote(key)));
  }

  void read_step_record() {
    if (!(step_ / step_mark).is_file()) return;
    const Value record = read_json(step_ / step_mark);
    for (const char* key : {"metrics", "custom_metadata"}) {
      const Value* found = record.find(key);
      if (found != nullptr && found->get_if<Map>() != nullptr && !found->get_if<Map>()->entries.empty())
        add_beside_tree(key, *found);
    }
    const Value* handlers = record.find("item_handlers");
    const Map* items = handlers != nullptr ? handlers->get_if<Map>() : nullptr;
    if (items == nullptr || find_tree_file(step_)) return;
    for (const MapEntry& item : items->entries) {
      if (step_.inside(key_text(item.key)).is_folder()) continue;
      result_.origin.unread.push_back(
          {step_.label(), text("the item {}, whose folder is missing", quote(key_text(item.key)))});
    }
  }

  const Input& entry_;
  Location step_;
  Checkpoint result_;
};

}  // namespace

Checkpoint read_orbax_folder(const Input& entry) { return StepReader(entry).read(); }

}  // namespace tensorctl::orbax
