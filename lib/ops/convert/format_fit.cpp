// Refuses options that do not apply, and names each loss.
#include "ops/convert/format_fit.h"

#include <algorithm>
#include <unordered_set>

#include "core/fail.h"
#include "core/names.h"
#include "ops/measure/expansion.h"
#include "tensorctl/indexed_slices.h"
#include "tensorctl/suggest.h"

namespace tensorctl {
namespace {

bool allows(const ConvertOptions& options, LossKind kind) {
  return std::find(options.allow.begin(), options.allow.end(), kind) != options.allow.end();
}

[[noreturn]] void fail_unless_allowed(std::string detail, LossKind kind) {
  throw std::move(Error(ErrorCode::lossy, std::move(detail)).set_remedy(Remedy::allow, to_string(kind)));
}

/// False where the conversion goes through each of the tensor's values.
bool stays_as_stored(const Tensor& tensor, const OutputFormat& format, const ConvertOptions& options) {
  if (format.keeps_layout == nullptr || !format.keeps_layout(tensor)) return false;
  if (options.check && !is_indexed_slices(tensor)) return false;
  return tensor.sparse || (!options.cast && options.save.base.empty());
}

/// Why the graph would no longer run. Empty if it would.
std::string damage_to_graph(const Checkpoint& checkpoint, const ConvertOptions& options) {
  if (options.cast) return "a cast would break the graph, which is typed";
  const std::unordered_set<std::string> left_out(checkpoint.origin.left_out.begin(), checkpoint.origin.left_out.end());
  std::string damage;
  for_each_used_name(*checkpoint.graph, [&](const std::string& name) {
    if (damage.empty() && left_out.contains(name))
      damage = text("the graph needs the tensor {}, which is left out", quote(name));
  });
  return damage;
}

}  // namespace

void check_options(const Checkpoint& checkpoint, const OutputFormat& format, const ConvertOptions& options) {
  if (!format.holds_everything && options.save.store_as) {
    fail(ErrorCode::invalid_argument, Remedy::cast, "storing floats in 16 bits needs a .tckpt output, not {}",
         format.name);
  }
  if (!format.can_compress && options.save.compression != Compression::none) {
    fail(ErrorCode::invalid_argument, "{} cannot be compressed; write .tckpt for that", format.name);
  }
  if (!format.holds_everything && !options.save.base.empty()) {
    fail(ErrorCode::invalid_argument, "a base needs a .tckpt output; {} always stands alone", format.name);
  }
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (format.holds_everything || !tensor.sparse || !tensor.sparse->lacks_dense_shape) continue;
    in_tensor(tensor.name, [&] {
      fail(ErrorCode::unsupported, "these indexed slices have no dense shape, which {} needs", format.name);
    });
  }
  if (options.save.rounding != RoundingMode::nearest_even && !options.cast && !options.save.store_as) {
    fail(ErrorCode::invalid_argument, Remedy::cast, "a rounding mode needs a dtype to round to");
  }
  check_expansion(checkpoint, [&](const Tensor& tensor) { return stays_as_stored(tensor, format, options); });
}

void require_patterns_match(const Checkpoint& checkpoint, const ConvertOptions& options) {
  for (const std::string& glob : options.save.keep_precision) {
    const std::span<const Tensor> tensors = checkpoint.tensors();
    if (std::none_of(tensors.begin(), tensors.end(),
                     [&](const Tensor& tensor) { return matches_glob(glob, tensor.name); })) {
      fail(ErrorCode::not_found, "the pattern {} matches no tensor{}", quote(glob), suggestion(glob, checkpoint));
    }
  }
}

void settle_graph(Checkpoint& checkpoint, const OutputFormat& format, const ConvertOptions& options,
                  std::vector<Loss>& losses) {
  if (!checkpoint.graph) return;
  const std::string nodes = count_text(checkpoint.graph->nodes.size(), "node");
  if (!format.holds_graph) {
    losses.push_back({LossKind::graph, text("{} cannot hold the graph of {}", format.name, nodes)});
  } else if (const std::string damage = damage_to_graph(checkpoint, options); damage.empty()) {
    return;
  } else if (allows(options, LossKind::graph) || !checkpoint.origin.lost.empty()) {
    losses.push_back({LossKind::graph, text("dropped the graph of {}: {}", nodes, damage)});
  } else if (options.cast) {
    fail(ErrorCode::lossy, Remedy::store_as, "{}", damage);
  } else {
    fail_unless_allowed(damage, LossKind::graph);
  }
  checkpoint.graph.reset();
}

void add_format_losses(const Checkpoint& checkpoint, const OutputFormat& format, std::vector<Loss>& losses) {
  for (Loss& loss : format.check(checkpoint)) losses.push_back(std::move(loss));
  std::vector<std::string> labelled;
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (!format.holds_everything && tensor.sparse && !tensor.sparse->device.empty()) labelled.push_back(tensor.name);
  }
  if (labelled.empty()) return;
  losses.push_back(
      {LossKind::metadata, text("{} cannot hold the device label of {}", format.name, name_list(labelled))});
}

void refuse_losses(const std::vector<Loss>& losses, const ConvertOptions& options) {
  for (const Loss& loss : losses) {
    if (options.strict && !allows(options, loss.kind)) fail_unless_allowed(loss.detail, loss.kind);
  }
}

}  // namespace tensorctl
