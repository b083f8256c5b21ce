// Searches a pickle for data that the tree left behind.
#include "formats/pytorch/unplaced.h"

#include <set>
#include <tuple>

#include "containers/unread_bytes.h"
#include "core/fail.h"
#include "formats/pytorch/pickled_arrays.h"
#include "io/read_hints.h"

namespace tensorctl::pytorch {
namespace {

using ViewKey = std::tuple<const Storage*, std::uint64_t, DType, Shape, Shape>;

ViewKey view_key(const Tensor& whole) {
  const Tensor& tensor = whole.sparse ? whole.sparse->values : whole;
  return {tensor.storage.get(), tensor.byte_offset, tensor.dtype, tensor.shape, tensor.strides};
}

}  // namespace

void report_unplaced(const pickle::Pickle& pickle, TensorRebuilder& rebuilder, const std::string& file_label,
                     Checkpoint& checkpoint) {
  UnreadGroup unplaced;
  std::set<ViewKey> known;
  const auto is_new = [&](const Tensor& tensor) {
    if (known.empty()) {
      for (const Tensor& placed : checkpoint.tensors()) known.insert(view_key(placed));
    }
    return known.insert(view_key(tensor)).second;
  };
  // Backwards, so that a parameter comes before the tensor inside it, and accounts for that too.
  for (auto node = pickle.nodes.rbegin(); node != pickle.nodes.rend(); ++node) {
    if (node->kind != pickle::Kind::call || node->is_accounted_for) continue;
    try {
      if (const std::optional<RebuiltTensor> found = rebuilder.find(*node)) {
        const Tensor& tensor = found->tensor;
        validate(tensor);
        if (tensor.element_count() != 0 && is_new(tensor))
          unplaced.add(text("{} {}", to_string(tensor.dtype), shape_text(tensor.shape)), tensor.byte_size());
      } else if (is_array(*node)) {
        unplaced.add(std::string(node->callee()), 0);
      }
    } catch (const Error& error) {
      if (error.code() == ErrorCode::limit || is_network_error(error)) throw;
      unplaced.add(std::string(node->callee()), 0);
    }
  }
  unplaced.report(file_label, "tensor", "in the pickle with no place in the saved object", checkpoint.origin.unread);
}

}  // namespace tensorctl::pytorch
