// Sums up tensors by dtype, role and module.
#include "tensorctl/inspect.h"

#include <algorithm>
#include <map>

#include "core/checked.h"
#include "ops/folder/part_summaries.h"
#include "ops/measure/coverage.h"
#include "ops/measure/expansion.h"
#include "ops/measure/hashes.h"
#include "storage/ties.h"
#include "tensorctl/indexed_slices.h"

namespace tensorctl {
namespace {

/// Below this a name is one step, so that no name can make the tree arbitrarily deep.
constexpr std::size_t deepest_module = 24;

struct StorageUse {
  std::size_t first_tensor = 0;
  std::uint64_t size = 0;
  /// Of its tensors, and of those that are not tied to another.
  std::uint64_t all_bytes = 0;
  std::uint64_t untied_bytes = 0;
  std::vector<ByteRange> ranges{};
};

GraphSummary summarise(const Graph& graph, const Checkpoint& checkpoint) {
  GraphSummary summary{.nodes = graph.nodes.size(), .inputs = graph.inputs, .outputs = graph.outputs};
  // Old ONNX files list their weights among the inputs.
  std::erase_if(summary.inputs, [&](const std::string& name) { return checkpoint.find(name) != nullptr; });
  for (const Node& node : graph.nodes) ++summary.ops[node.op];
  return summary;
}

std::uint64_t size_of_union(std::vector<ByteRange>& ranges) {
  std::sort(ranges.begin(), ranges.end(), [](ByteRange left, ByteRange right) { return left.begin < right.begin; });
  std::uint64_t size = 0;
  std::uint64_t reached = 0;
  for (const ByteRange range : ranges) {
    if (range.end <= reached) continue;
    size += range.end - std::max(range.begin, reached);
    reached = range.end;
  }
  return size;
}

void count_in(Totals& totals, const TensorSummary& tensor) {
  ++totals.tensors;
  if (tensor.is_tied) return;
  totals.parameters = checked_add(totals.parameters, element_count(tensor.shape));
  totals.bytes = checked_add(totals.bytes, tensor.bytes);
}

void add_storage_totals(std::vector<StorageUse>& uses, InspectReport& report) {
  report.storage_count = uses.size();
  for (StorageUse& use : uses) {
    // A strided view spans more bytes than it uses, and a broadcast fewer than it shows.
    const std::uint64_t used = std::min(use.untied_bytes, size_of_union(use.ranges));
    const std::uint64_t bytes = use.ranges.size() == 1 ? use.all_bytes : used;
    report.bytes = checked_add(report.bytes, bytes);
    report.bytes_saved_by_sharing = checked_add(report.bytes_saved_by_sharing, use.all_bytes - bytes);
    report.unused_bytes = checked_add(report.unused_bytes, use.size - used);
  }
}

void add_digests(std::span<const Tensor> tensors, const InspectOptions& options, InspectReport& report) {
  std::vector<Digest> digests = digest_tensors(tensors, {options.hash, options.statistics, options.threads});
  if (options.hash) report.fingerprint = fingerprint_of(tensors, digests);
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    report.tensors[index].xxh128 = std::move(digests[index].hash);
    report.tensors[index].statistics = std::move(digests[index].statistics);
  }
}

}  // namespace

InspectReport inspect(const Checkpoint& checkpoint, const InspectOptions& options) {
  InspectReport report{.format = checkpoint.origin.format,
                       .file_count = checkpoint.origin.files.size(),
                       .metadata = without_tensors(checkpoint.metadata),
                       .bases = checkpoint.origin.bases,
                       .globals = checkpoint.origin.globals,
                       .notes = checkpoint.origin.notes,
                       .roles = {{Role::weights, {}}},
                       .unread = unread_parts(checkpoint.origin)};
  for (const SourceFile& file : checkpoint.origin.files) report.file_bytes += file.byte_size;
  if (checkpoint.graph) report.graph = summarise(*checkpoint.graph, checkpoint);

  const std::span<const Tensor> tensors = checkpoint.tensors();
  const std::vector<std::optional<StorageId>> ids = checkpoint.storage_ids();
  const std::vector<std::size_t> leaders = tie_leaders(tensors);
  const std::vector<Role> roles = roles_of(tensors, checkpoint.metadata);
  std::vector<StorageUse> uses;
  report.tensors.reserve(tensors.size());
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    const Tensor& tensor = tensors[index];
    TensorSummary& summary = report.tensors.emplace_back(
        TensorSummary{tensor.name, tensor.dtype, tensor.shape, ids[index], tensor.byte_size()});
    if (tensor.sparse) summary.sparse = tensor.sparse->layout;
    if (is_indexed_slices(tensor)) {
      const Sparse& parts = *tensor.sparse;
      summary.slices = std::make_shared<SlicesSummary>(
          SlicesSummary{parts.indices.element_count(), !parts.lacks_dense_shape, parts.device});
    }
    if (const std::optional<StorageId> id = ids[index]) {
      const Tensor& holder = holder_of(tensor);
      summary.encoding = holder.storage->encoding();
      summary.is_tied = leaders[index] != index;
      StorageUse& use = *id == uses.size() ? uses.emplace_back(StorageUse{index, holder.storage->size()}) : uses[*id];
      if (!use.ranges.empty()) summary.shares = tensors[summary.is_tied ? leaders[index] : use.first_tensor].name;
      use.ranges.push_back(holder.viewed_range());
      use.all_bytes = checked_add(use.all_bytes, holder.byte_size());
      if (!summary.is_tied) use.untied_bytes += holder.byte_size();
    }
    summary.role = roles[index];
    count_in(report.dtypes[tensor.dtype], summary);
    count_in(report.roles[summary.role], summary);
  }

  for (const auto& [dtype, totals] : report.dtypes)
    report.parameters = checked_add(report.parameters, totals.parameters);
  add_storage_totals(uses, report);
  if (checkpoint.origin.left_out.empty()) report.quantization = summarise_quantization(checkpoint);
  if (options.hash || options.statistics) {
    check_expansion(checkpoint);
    add_digests(tensors, options, report);
  }
  report.config = config_facts_of(checkpoint.origin);
  if (is_whole_model(checkpoint.origin)) report.parts = summarise_parts(checkpoint, report, options);
  return report;
}

Module module_tree(const InspectReport& report) {
  Module root;
  // A path with its separator is a module, and without it a tensor, so "a" and "a.b" stay apart.
  std::map<std::string_view, std::size_t> place_of_path;
  for (const TensorSummary& tensor : report.tensors) {
    const std::string_view name = tensor.name;
    Module* module = &root;
    count_in(root.totals, tensor);
    for (std::size_t start = 0, depth = 1;; ++depth) {
      const std::size_t end = depth == deepest_module ? std::string_view::npos : name.find_first_of("./", start);
      const bool is_tensor = end == std::string_view::npos;
      std::size_t place = module->children.size();
      if (!is_tensor) place = place_of_path.try_emplace(name.substr(0, end + 1), place).first->second;
      if (place == module->children.size()) module->children.push_back({std::string(name.substr(start, end - start))});
      module = &module->children[place];
      count_in(module->totals, tensor);
      if (is_tensor) break;
      start = end + 1;
    }
  }
  return root;
}

}  // namespace tensorctl
