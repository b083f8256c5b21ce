// Pairs the parts of two folders by name.
#include "ops/diff/diff_parts.h"

#include <algorithm>
#include <map>

#include "catalog/folder/json_file.h"
#include "core/fail.h"
#include "formats/kit/same_bytes.h"
#include "ops/diff/diff_structure.h"
#include "ops/folder/components.h"

namespace tensorctl {
namespace {

/// A larger one is a vocabulary, whose keys nobody wants listed.
constexpr std::uint64_t most_config_bytes = 1 << 18;

void diff_companion(const std::string& name, const Location& a, const Location& b, std::vector<std::string>& changes) {
  const StoragePtr left = a.open();
  const StoragePtr right = b.open();
  if (left->size() == right->size() && hold_same_bytes(*left, *right)) return;
  if (name.ends_with(".json") && std::max(left->size(), right->size()) <= most_config_bytes) {
    try {
      const Value before = read_json_file(a, {});
      const Value after = read_json_file(b, {});
      for (const std::string& change : diff_metadata(before, after))
        changes.push_back(text("{}: {}", printable(name), change));
      return;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::io) throw;
      return changes.push_back(text("{}: differs; {}", printable(name), error.what()));
    }
  }
  changes.push_back(text("{}: differs", printable(name)));
}

void diff_component(const std::string& name, const Checkpoint& a, const Checkpoint& b, DiffReport& report) {
  const auto add = [&](std::vector<std::string>& to, const std::vector<std::string>& changes) {
    for (const std::string& change : changes) to.push_back(text("{}: {}", printable(name), change));
  };
  if (a.graph && b.graph) add(report.graph_changes, diff_graphs(*a.graph, *b.graph));
  add(report.metadata_changes, diff_metadata(a.metadata, b.metadata));
}

}  // namespace

FolderSide open_side(Checkpoint& checkpoint) {
  if (!is_whole_model(checkpoint.origin)) return {};
  FolderSide side{checkpoint.origin.model_folder, parts_of(checkpoint.origin, Opening::components)};
  // Such a file is compared by its bytes.
  for (Part& part : side.parts) {
    if (part.role == PartRole::component && part.is_of_unknown_format())
      part = {.name = part.name, .files = part.files};
  }
  add_components(checkpoint, side.parts);
  return side;
}

void diff_parts(const FolderSide& a, const FolderSide& b, DiffReport& report) {
  std::map<std::string, std::pair<const Part*, const Part*>> pairs;
  for (const Part& part : a.parts) pairs[part.name].first = &part;
  for (const Part& part : b.parts) pairs[part.name].second = &part;
  for (const auto& [name, pair] : pairs) {
    const auto [left, right] = pair;
    const PartRole role = (left != nullptr ? left : right)->role;
    if (role == PartRole::training_state || role == PartRole::alternative) {
      if (report.not_compared.empty() || !name.starts_with(report.not_compared.back() + "/"))
        report.not_compared.push_back(name);
    } else if (role == PartRole::companion && a.model && b.model) {
      if (left == nullptr || right == nullptr) {
        report.file_changes.push_back(text("{}: only in {}", printable(name), left != nullptr ? "A" : "B"));
      } else if (left->files.empty() || right->files.empty() || right->is_checkpoint) {
        report.not_compared.push_back(name);
      } else {
        diff_companion(name, a.model->place / name, b.model->place / name, report.file_changes);
      }
    } else if (left != nullptr && right != nullptr && left->checkpoint && right->checkpoint) {
      diff_component(name, *left->checkpoint, *right->checkpoint, report);
    }
  }
}

}  // namespace tensorctl
