// Asks each format which tensors those are.
#include "ops/edit/module_attributes.h"

#include <unordered_set>

#include "catalog/formats.h"
#include "core/fail.h"
#include "ops/edit/selector.h"

namespace tensorctl {

void leave_out_module_attributes(Checkpoint& checkpoint, const OutputFormat& format, ConvertReport& report) {
  if (format.holds_everything) return;
  std::vector<std::string> names;
  for (const TreeHooks* hooks : all_tree_hooks()) {
    for (std::string& name : hooks->names_outside_model(checkpoint)) names.push_back(std::move(name));
  }
  if (names.empty()) return;
  const std::unordered_set<std::string_view> left_out(names.begin(), names.end());
  keep_tensors(checkpoint, [&](const std::string& name) { return !left_out.contains(name); });
  report.losses.push_back({LossKind::metadata, text("left out {} that a module holds outside its state dict: {}",
                                                    count_text(names.size(), "tensor"), name_list(names))});
}

void keep_module_attributes(Checkpoint& checkpoint) {
  for (const TreeHooks* hooks : all_tree_hooks()) hooks->adopt_into_model(checkpoint);
}

}  // namespace tensorctl
