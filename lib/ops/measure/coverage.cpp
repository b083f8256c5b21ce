// Lists the unread parts of a checkpoint, and tells whether a selection avoids them.
#include "ops/measure/coverage.h"

#include <algorithm>
#include <set>

#include "core/fail.h"

namespace tensorctl {

std::vector<Unread> unread_parts(const Origin& origin) {
  std::vector<Unread> parts = origin.unread;
  const std::string file = origin.files.empty() ? "" : origin.files.front().path;
  for (const LostTensor& lost : origin.lost)
    parts.push_back({file, text("the tensor {} is lost: {}", quote(lost.name), lost.reason)});
  return parts;
}

bool names_only_read_tensors(const Selection& selection, const Checkpoint& selected) {
  const std::set<std::string> names(selection.include.begin(), selection.include.end());
  const auto is_pattern = [](const std::string& name) { return name.find_first_of("*?[") != std::string::npos; };
  return !names.empty() && names.size() == selected.tensors().size() &&
         std::none_of(names.begin(), names.end(), is_pattern);
}

}  // namespace tensorctl
