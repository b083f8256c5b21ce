#include "ops/edit/module_attributes.h"

#include <unordered_set>

#include "core/fail.h"
#include "formats/pytorch/state_dict.h"
#include "ops/edit/selector.h"

namespace tensorctl {

void leave_out_module_attributes(Checkpoint& checkpoint, const OutputFormat& format, ConvertReport& report) {
  if (format.name == "tckpt") return;
  const std::vector<std::string> names = pytorch::names_outside_state_dicts(checkpoint);
  if (names.empty()) return;
  const std::unordered_set<std::string_view> left_out(names.begin(), names.end());
  keep_tensors(checkpoint, [&](const std::string& name) { return !left_out.contains(name); });
  report.tensors = checkpoint.tensors().size();
  report.losses.push_back({LossKind::metadata, text("left out {} that a module holds outside its state dict: {}",
                                                    count_text(names.size(), "tensor"), name_list(names))});
}

void keep_module_attributes(Checkpoint& checkpoint) { pytorch::adopt_into_state_dicts(checkpoint); }

}  // namespace tensorctl
