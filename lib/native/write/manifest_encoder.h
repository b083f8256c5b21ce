// Writing the manifest.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "native/layout.h"
#include "tensorctl/checkpoint.h"

namespace tensorctl::native {

/// The storage ids of a tensor, or of the parts of a sparse one.
struct TensorStorages {
  std::optional<StorageId> own{};
  std::optional<StorageId> values{};
  std::optional<StorageId> indices{};
  std::optional<StorageId> starts{};
};

/// Builds the manifest with the generated protobuf code. It keeps only encoded bytes, and no storage.
class ManifestEncoder {
 public:
  ManifestEncoder();
  ManifestEncoder(const ManifestEncoder&) = delete;
  ManifestEncoder& operator=(const ManifestEncoder&) = delete;
  ~ManifestEncoder();

  void add_tensor(const Tensor& tensor, const TensorStorages& storages);
  /// These throw Error (limit, invalid_argument) for what a reader would refuse.
  void set_metadata(const Value& metadata);
  void set_graph(const Graph& graph);
  void set_residue(const Residue& residue);

  [[nodiscard]] std::string encode(const Layout& layout) const;

 private:
  struct Reused;

  std::unique_ptr<Reused> reused_;
  // Each is a run of Manifest fields, and protobuf messages merge by concatenation.
  std::string tensors_;
  std::string metadata_;
  std::string graphs_;
  std::string residue_;
};

}  // namespace tensorctl::native
