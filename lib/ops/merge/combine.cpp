// Appends or replaces tensors, and accounts for both inputs.
#include "tensorctl/combine.h"

#include "core/fail.h"
#include "ops/folder/components.h"

namespace tensorctl {

Checkpoint combine(Checkpoint checkpoint, Checkpoint other, bool replaces) {
  const std::string label = other.origin.files.empty() ? "" : other.origin.files.front().path;
  add_components(other, parts_of(other.origin, Opening::components));
  for (Tensor& tensor : checkpoint.take_tensors()) {
    const Tensor* theirs = other.find(tensor.name);
    if (theirs != nullptr && !replaces) {
      in_file(label, [&] {
        in_tensor(tensor.name,
                  [] { fail(ErrorCode::invalid_argument, Remedy::replace_tensors, "both inputs have it"); });
      });
    }
    if (theirs != nullptr) tensor = *theirs;
    checkpoint.add(std::move(tensor), no_limits);
  }
  for (const Tensor& tensor : other.tensors()) {
    if (checkpoint.find(tensor.name) == nullptr) checkpoint.add(tensor, no_limits);
  }
  Origin& origin = checkpoint.origin;
  add_origin(other.origin, origin);
  origin.lost.insert(origin.lost.end(), other.origin.lost.begin(), other.origin.lost.end());
  std::erase_if(origin.left_out, [&](const std::string& name) { return checkpoint.find(name) != nullptr; });
  const Value settings = without_tensors(other.metadata);
  if (other.graph || (has_settings(settings) && settings != without_tensors(checkpoint.metadata))) {
    origin.warnings.push_back(
        text("only the tensors of {} are taken, and not its {}", quote(label), other.graph ? "graph" : "metadata"));
  }
  return checkpoint;
}

}  // namespace tensorctl
