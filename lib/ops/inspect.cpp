#include "tensorctl/inspect.h"

#include <algorithm>

#include "core/checked.h"
#include "ops/hashes.h"

namespace tensorctl {
namespace {

struct StorageUse {
  std::size_t first_tensor = 0;
  ByteRange viewed{};
  /// Of its tensors, and of those that are not tied to the first.
  std::uint64_t all_bytes = 0;
  std::uint64_t untied_bytes = 0;
  std::size_t users = 0;
};

GraphSummary summarise(const Graph& graph) {
  GraphSummary summary{.nodes = graph.nodes.size()};
  for (const Node& node : graph.nodes) ++summary.ops[node.op];
  return summary;
}

void add_hashes(std::span<const Tensor> tensors, const std::vector<StorageUse>& uses, unsigned threads,
                InspectReport& report) {
  std::vector<const Tensor*> distinct;
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    if (!report.tensors[index].is_tied) distinct.push_back(&tensors[index]);
  }
  std::vector<std::string> hashes = hash_tensors(distinct, threads);
  auto next = hashes.begin();
  for (TensorSummary& summary : report.tensors) {
    summary.xxh128 = summary.is_tied ? report.tensors[uses[*summary.storage].first_tensor].xxh128 : std::move(*next++);
  }
}

}  // namespace

InspectReport inspect(const Checkpoint& checkpoint, const InspectOptions& options) {
  InspectReport report{.format = checkpoint.origin.format,
                       .file_count = checkpoint.origin.files.size(),
                       .metadata = without_tensors(checkpoint.metadata),
                       .globals = checkpoint.origin.globals,
                       .notes = checkpoint.origin.notes};
  for (const SourceFile& file : checkpoint.origin.files) report.file_bytes += file.byte_size;
  if (checkpoint.graph) report.graph = summarise(*checkpoint.graph);

  const std::span<const Tensor> tensors = checkpoint.tensors();
  const std::vector<std::optional<StorageId>> ids = checkpoint.storage_ids();
  std::vector<StorageUse> uses;
  report.tensors.reserve(tensors.size());
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    const Tensor& tensor = tensors[index];
    TensorSummary& summary = report.tensors.emplace_back(
        TensorSummary{tensor.name, tensor.dtype, tensor.shape, ids[index], tensor.byte_size()});
    if (tensor.sparse) summary.sparse = tensor.sparse->layout;
    if (ids[index]) {
      const Tensor& holder = tensor.sparse ? tensor.sparse->values : tensor;
      const ByteRange range = holder.viewed_range();
      summary.encoding = holder.storage->encoding();
      StorageUse& use = *ids[index] == uses.size() ? uses.emplace_back(StorageUse{index, range}) : uses[*ids[index]];
      if (use.users++ != 0) {
        summary.shares = tensors[use.first_tensor].name;
        summary.is_tied = tensor.is_same_view(tensors[use.first_tensor]);
      }
      use.viewed = {std::min(use.viewed.begin, range.begin), std::max(use.viewed.end, range.end)};
      use.all_bytes = checked_add(use.all_bytes, holder.byte_size());
      if (!summary.is_tied) use.untied_bytes += holder.byte_size();
    }
    if (!summary.is_tied) report.parameters = checked_add(report.parameters, tensor.element_count());
  }

  report.storage_count = uses.size();
  for (const StorageUse& use : uses) {
    const std::uint64_t bytes = use.users == 1 ? use.all_bytes : std::min(use.untied_bytes, use.viewed.size());
    report.bytes = checked_add(report.bytes, bytes);
    report.bytes_saved_by_sharing = checked_add(report.bytes_saved_by_sharing, use.all_bytes - bytes);
  }
  if (options.hash) add_hashes(tensors, uses, options.threads, report);
  return report;
}

}  // namespace tensorctl
