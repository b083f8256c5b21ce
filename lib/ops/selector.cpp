#include "ops/selector.h"

#include "core/fail.h"
#include "core/names.h"

namespace tensorctl {

Checkpoint Selector::apply(Checkpoint checkpoint) {
  if (selection_.selects_all()) return checkpoint;
  for (Tensor& tensor : checkpoint.take_tensors()) {
    const bool is_included = selection_.include.empty() || matches_any(selection_.include, tensor.name);
    const bool is_excluded = matches_any(selection_.exclude, tensor.name);
    if (is_included && !is_excluded) {
      checkpoint.add(std::move(tensor), no_limits);
    } else {
      checkpoint.origin.left_out.push_back(std::move(tensor.name));
    }
  }
  checkpoint.metadata = without_tensors(
      checkpoint.metadata, [&](const TensorRef& reference) { return checkpoint.find(reference.name) == nullptr; });
  return checkpoint;
}

void Selector::require_every_pattern_matched() const {
  for (const auto* globs : {&selection_.include, &selection_.exclude}) {
    for (const std::string& glob : *globs) {
      if (!matched_.contains(glob)) fail(ErrorCode::not_found, "the pattern {} matches no tensor", quote(glob));
    }
  }
}

bool Selector::matches_any(const std::vector<std::string>& globs, const std::string& name) {
  bool found = false;
  for (const std::string& glob : globs) {
    if (!matches_glob(glob, name)) continue;
    matched_.insert(glob);
    found = true;
  }
  return found;
}

Checkpoint select(Checkpoint checkpoint, const Selection& selection) {
  Selector selector(selection);
  checkpoint = selector.apply(std::move(checkpoint));
  selector.require_every_pattern_matched();
  return checkpoint;
}

}  // namespace tensorctl
