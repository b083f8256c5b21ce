// The tensors of a BigDL model that is being written.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "containers/protobuf/wire_builder.h"
#include "formats/bigdl/weight_file.h"

namespace tensorctl::bigdl {

/// Gives every tensor and storage an id, and makes their messages. An id is the source's unless that is taken.
class TensorWriter {
 public:
  /// BigDL keeps the ids of modules, tensors and storages in one table. Throws Error: unsupported.
  TensorWriter(const Checkpoint& checkpoint, std::unordered_set<std::int32_t> module_ids);

  /// The message of a tensor without its values. Throws Error: not_found.
  [[nodiscard]] std::string descriptor(const std::string& name);
  /// The tensors whose descriptor nobody has asked for.
  [[nodiscard]] std::vector<std::string> unused_tensors() const;

  /// An entry for the root's attributes.
  [[nodiscard]] WireBuilder global_storage() const;
  [[nodiscard]] const Storages& storages() const { return storages_; }

 private:
  struct Described {
    /// All fields but the storage.
    std::string fields{};
    std::int32_t id = 0;
    std::int32_t storage_id = no_storage;
    std::int64_t data_type = 0;
    bool is_used = false;
  };

  [[nodiscard]] Described describe(const Tensor& tensor);
  [[nodiscard]] std::int32_t claim(std::int64_t wanted);

  const Checkpoint& checkpoint_;
  std::unordered_set<std::int32_t> taken_ids_;
  std::int32_t next_id_ = 1;
  std::unordered_map<std::string, Described> described_;
  std::map<std::pair<const Storage*, DType>, std::int32_t> storage_ids_;
  Storages storages_;
};

/// True if the tensor came from BigDL under another name.
[[nodiscard]] bool was_renamed(const Tensor& tensor);

/// Throws Error (unsupported), naming the tensor.
[[nodiscard]] const ElementType& element_type_of(const Tensor& tensor);

}  // namespace tensorctl::bigdl
