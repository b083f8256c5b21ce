// Does to pickled calls what torch's rebuild functions would do, without their code.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>

#include "containers/pickle/pickle_parser.h"
#include "formats/pytorch/script_code.h"
#include "tensorctl/tensor.h"

namespace tensorctl::pytorch {

/// What a persistent id says of a storage.
struct StorageName {
  std::string key;
  DType dtype = DType::u8;
  std::uint64_t byte_size = 0;
  /// In the legacy format, the part of the storage that is meant.
  std::optional<ByteRange> view{};
};

/// Nothing for the id of anything else. Throws Error: corrupt, unsupported.
[[nodiscard]] std::optional<StorageName> find_storage_name(const pickle::Node& persistent_id);

struct StorageSource {
  /// The bytes as they are in the file. Called once for each key.
  std::function<StoragePtr(const StorageName&)> open{};
  bool is_big_endian = false;
  /// Opens the legacy file that a plain pickle holds for each storage, and returns its one tensor.
  std::function<Tensor(StoragePtr file)> open_nested{};
  /// In the tar format, the tensor or storage that the content of a persistent id names.
  std::function<std::optional<Tensor>(const pickle::Node& id)> find_saved_apart{};
  /// In TorchScript, the parameters and buffers of a class. Null for a class whose code does not tell.
  std::function<const StateNames*(std::string_view class_name)> find_script_state{};
  /// What Origin::unread calls the file.
  std::string file_label{};
  /// See LoadOptions. A change to the name or the values of a tensor that was read before must honour it.
  bool as_first_release = false;
};

struct RebuiltTensor {
  Tensor tensor;
  /// The Python attributes that were set on it. May be null.
  const pickle::Node* attributes = nullptr;
  /// The name of its class, where that is a subclass of Tensor.
  std::string_view subclass{};
};

/// Throws Error (unsupported) for a dtype that we lack.
[[nodiscard]] DType torch_dtype(const pickle::Node& global);

/// For a class such as "torch.FloatStorage". Throws Error (unsupported) for a dtype that we lack.
[[nodiscard]] DType storage_dtype(std::string_view class_name);

/// torch counts the pairs of a 4-bit float tensor, and this takes such a tensor of bytes to its values.
[[nodiscard]] Tensor as_float4(Tensor pairs);

class TensorRebuilder {
 public:
  TensorRebuilder(pickle::PicklePtr pickle, const StorageSource& source, const Limits& limits)
      : pickle_(std::move(pickle)), source_(source), limits_(limits) {}

  /// The nameless tensor that a node stands for, if it is a tensor, a storage or a NumPy array.
  /// Throws Error: corrupt, unsupported, limit.
  [[nodiscard]] std::optional<RebuiltTensor> find(const pickle::Node& node) { return find(node, 0); }

  /// The content of a bytes object, however the protocol spells it. Null for any other node.
  [[nodiscard]] StoragePtr find_bytes(const pickle::Node& node);
  /// Such content as a value of the metadata. Throws Error: limit.
  [[nodiscard]] std::string hold_bytes(const Storage& bytes);

 private:
  using Arguments = std::span<const pickle::Node* const>;

  std::optional<RebuiltTensor> find(const pickle::Node& node, unsigned depth);
  std::optional<RebuiltTensor> call(std::string_view function, Arguments arguments, unsigned depth);
  std::optional<Tensor> find_storage(const pickle::Node& node, std::optional<DType> dtype);
  std::optional<Tensor> find_numpy_array(const pickle::Node& node);
  std::optional<RebuiltTensor> find_old_instance(const pickle::Node& node, unsigned depth);
  void apply_flags(Tensor& tensor, Arguments arguments, std::size_t bits_position) const;
  Tensor require(const pickle::Node& node, unsigned depth);
  Tensor dense(Arguments arguments, std::optional<DType> dtype);
  Tensor quantized(Arguments arguments, unsigned depth);
  Tensor sparse(Arguments arguments, unsigned depth);
  Tensor script_sparse(Arguments arguments, unsigned depth);
  std::vector<double> reals(const pickle::Node& node, unsigned depth);

  pickle::PicklePtr pickle_;
  const StorageSource& source_;
  const Limits& limits_;
  std::uint64_t held_bytes_ = 0;
  std::unordered_map<std::string, StoragePtr> storages_;
  /// What took work or memory to make, for nodes that are referred to again.
  std::unordered_map<const pickle::Node*, StoragePtr> decoded_bytes_;
  std::unordered_map<const pickle::Node*, Tensor> made_;
};

}  // namespace tensorctl::pytorch
