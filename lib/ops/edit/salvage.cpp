// Scans each storage, and drops the tensors of those that fail.
#include "ops/edit/salvage.h"

#include <unordered_set>

#include "core/fail.h"
#include "io/read_hints.h"
#include "ops/edit/selector.h"
#include "pipeline/scan.h"
#include "storage/ties.h"
#include "storage/views.h"

namespace tensorctl {
namespace {

/// Only what the tensor views, so that damage elsewhere in a shared buffer does not cost it.
StoragePtr bytes_needed_by(const Tensor& tensor) {
  // Making any element of a sparse tensor dense reads its parts and checks all of its indices.
  if (tensor.sparse && tensor.element_count() != 0) return slice_storage(densified(tensor), 0, 1);
  if (!tensor.storage) return borrow_storage({});
  const ByteRange range = tensor.viewed_range();
  return slice_storage(tensor.storage, range.begin, range.size());
}

}  // namespace

void drop_damaged_tensors(Checkpoint& checkpoint, unsigned threads) {
  const std::span<const Tensor> tensors = checkpoint.tensors();
  const std::vector<std::size_t> leaders = tie_leaders(tensors);
  std::vector<ScanItem> items;
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    const Tensor& tensor = tensors[index];
    items.push_back({tensor.name, {leaders[index] == index ? bytes_needed_by(tensor) : borrow_storage({})}});
  }
  std::vector<std::string> faults(tensors.size());
  const auto on_error = [&](std::size_t index, const Error& error) {
    if (error.code() == ErrorCode::limit || error.code() == ErrorCode::unsupported || is_network_error(error))
      throw error;
    faults[index] = error.detail();
  };
  scan(items, {.threads = threads, .on_error = on_error}, [](const Piece& /*piece*/) {});

  std::vector<LostTensor>& lost = checkpoint.origin.lost;
  std::unordered_set<std::string> damaged;
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    if (faults[leaders[index]].empty()) continue;
    damaged.insert(tensors[index].name);
    lost.push_back({tensors[index].name, faults[leaders[index]]});
  }
  if (!lost.empty() && damaged.size() == tensors.size()) {
    in_tensor(lost.front().name,
              [&] { fail(ErrorCode::corrupt, "{}; no tensor is left to salvage", lost.front().reason); });
  }
  if (!damaged.empty()) keep_tensors(checkpoint, [&](const std::string& name) { return !damaged.contains(name); });
}

}  // namespace tensorctl
