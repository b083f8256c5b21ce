// The tensors of a BigDL model that is being read.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "core/unique_names.h"
#include "formats/bigdl/weight_file.h"

namespace tensorctl::bigdl {

/// Gathers the descriptors of tensors, and joins them to their storages once the whole model has been seen.
class TensorReader {
 public:
  TensorReader(WireFile& file, const Input& input) : file_(file), input_(input) {}

  /// A reference to the tensor, which gets this name unless it was seen before. A null tensor is its message.
  [[nodiscard]] Value describe(ByteRange message, const std::string& name);
  /// From the AttrValue.
  void add_global_storage(ByteRange message);

  void add_tensors(Checkpoint& checkpoint);

 private:
  struct Descriptor {
    /// Without a storage. For strings the offset counts elements.
    Tensor tensor{};
    const ElementType* type = nullptr;
    std::int32_t id = 0;
    std::int32_t storage_id = no_storage;
    std::string kept{};
  };

  [[nodiscard]] Descriptor descriptor(ByteRange message, ByteRange storage);
  /// Does nothing where the message has no values.
  void add_storage(ByteRange message, const ElementType& type, bool must_have_values);
  void load_weight_file(Origin& origin);
  void attach_storage(Descriptor& descriptor);

  WireFile& file_;
  const Input& input_;
  std::vector<Descriptor> descriptors_;
  std::unordered_map<std::int32_t, std::size_t> positions_by_id_;
  std::unordered_set<std::string> names_;
  UniqueNames repeats_;
  Storages storages_;
  bool has_global_storage_ = false;
};

}  // namespace tensorctl::bigdl
