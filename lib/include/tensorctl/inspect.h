// Describing a checkpoint.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tensorctl/checkpoint.h"
#include "tensorctl/part_role.h"
#include "tensorctl/quantized.h"
#include "tensorctl/roles.h"
#include "tensorctl/statistics.h"

namespace tensorctl {

struct InspectOptions {
  /// Read every tensor and hash it. Without this or `statistics`, no weights are read.
  bool hash = false;
  bool statistics = false;
  unsigned threads = 0;
};

struct SlicesSummary {
  std::uint64_t count = 0;
  bool has_dense_shape = true;
  std::string device{};
};

struct TensorSummary {
  std::string name{};
  DType dtype = DType::f32;
  Shape shape{};
  std::optional<StorageId> storage{};
  /// When dense and row-major.
  std::uint64_t bytes = 0;
  Encoding encoding{};
  std::optional<SparseLayout> sparse{};
  /// Set where the sparse tensor is indexed slices.
  std::shared_ptr<const SlicesSummary> slices{};
  /// An earlier tensor on the same storage: the one that it is tied to, or else the first.
  std::optional<std::string> shares{};
  /// True where that tensor is the very same view, so this one adds no bytes.
  bool is_tied = false;
  /// XXH3-128 of content_of() in hexadecimal, which is the same in every format. Empty unless asked for.
  std::string xxh128{};
  /// Null unless asked for, and where the elements are not numbers that we can decode.
  std::shared_ptr<const Statistics> statistics{};
  Role role = Role::weights;
};

/// Tied tensors add nothing to `parameters` and `bytes`.
struct Totals {
  std::uint64_t tensors = 0;
  std::uint64_t parameters = 0;
  std::uint64_t bytes = 0;
};

struct GraphSummary {
  /// Of the main graph only.
  std::uint64_t nodes = 0;
  std::map<std::string, std::uint64_t> ops{};
  /// What a caller must feed, and what comes out.
  std::vector<std::string> inputs{};
  std::vector<std::string> outputs{};
};

/// What a person wants to know from a config: "architecture", "layers", "dtype", "quantization", and of an adapter
/// "adapter", "rank" and "base". Only those that it has, in that order.
using ConfigFacts = std::vector<std::pair<std::string, Value>>;

struct FileSummary {
  /// From the model's folder.
  std::string name{};
  std::uint64_t bytes = 0;
  /// With `hash`, of all its bytes. Empty for a file of weights that the part's fingerprint covers.
  std::string xxh128{};
};

struct PartSummary {
  /// A subfolder or a file, from the model's folder.
  std::string name{};
  PartRole role = PartRole::companion;
  std::vector<FileSummary> files{};
  /// Empty for a part that is no checkpoint, or that does not open.
  std::string format{};
  std::map<DType, Totals> dtypes{};
  ConfigFacts config{};
  /// With `hash`, for the main part and components: as InspectReport::fingerprint, and a hash of the metadata.
  std::string fingerprint{};
  std::string metadata_xxh128{};
  /// Why it does not open. One printable line.
  std::string problem{};
};

struct InspectReport {
  std::string format{};
  std::uint64_t file_count = 0;
  std::uint64_t file_bytes = 0;
  std::vector<TensorSummary> tensors{};
  std::uint64_t storage_count = 0;
  /// Elements of every role, counting tied tensors once. Those of the model alone are in `roles`.
  std::uint64_t parameters = 0;
  /// Of the tensors, counting shared memory once.
  std::uint64_t bytes = 0;
  std::uint64_t bytes_saved_by_sharing = 0;
  /// Bytes of the tensors' storages that no view uses, as when a slice of a large buffer was saved.
  std::uint64_t unused_bytes = 0;
  std::map<DType, Totals> dtypes{};
  /// With `hash`: covers the tensors' names, dtypes, shapes, quantization and values, and nothing else. So it does not
  /// depend on the format, the order, sharing or sharding.
  std::string fingerprint{};
  /// Without tensor references.
  Value metadata{};
  std::optional<GraphSummary> graph{};
  std::vector<BaseLink> bases{};
  std::vector<std::string> globals{};
  std::vector<std::string> notes{};
  /// Always has the weights, and the other roles where a tensor has them.
  std::map<Role, Totals> roles{};
  /// No figure or hash above covers these.
  std::vector<Unread> unread{};
  ConfigFacts config{};
  /// Where a folder was opened: all that lies below it. The figures above are those of its main part, or without one
  /// those of its components.
  std::vector<PartSummary> parts{};
  /// For a model with quantized weights, where none of its tensors was left out. The figures above count the tensors as
  /// they are stored.
  std::optional<QuantizationSummary> quantization{};
};

/// Throws what reading throws.
[[nodiscard]] InspectReport inspect(const Checkpoint& checkpoint, const InspectOptions& options = {});

/// The tensors whose names start with one path. Steps end at "." and "/".
struct Module {
  /// The last step of the path. Empty for the root.
  std::string name{};
  Totals totals{};
  /// In order of first use. A tensor is a module without children.
  std::vector<Module> children{};
};

[[nodiscard]] Module module_tree(const InspectReport& report);

}  // namespace tensorctl
