// Reading ONNX tensors.
#pragma once

#include <map>
#include <tuple>

#include "containers/protobuf/wire_file.h"
#include "core/unique_names.h"
#include "formats/kit/input_format.h"
#include "formats/kit/side_files.h"
#include "formats/onnx/onnx_residue.h"

namespace tensorctl::onnx {

/// Locates the values of tensor messages, and adds the tensors to a checkpoint.
class TensorReader {
 public:
  TensorReader(WireFile& file, const Input& input, Checkpoint& checkpoint);

  /// Each returns the tensor, valid until the next is added. Its name differs where the wanted one was taken.
  const Tensor& add_initializer(ByteRange message, bool is_sparse);
  const Tensor& add_constant(ByteRange message, bool is_sparse, const std::string& name);

  [[nodiscard]] SideFiles& side_files() { return side_files_; }
  /// Adds the side files to the origin, and whatever values were passed over.
  void describe_origin() const;

 private:
  struct Parsed {
    Tensor tensor{};
    TensorResidue residue{};
  };

  [[nodiscard]] Parsed dense(ByteRange message);
  [[nodiscard]] Parsed sparse(ByteRange message);
  [[nodiscard]] StoragePtr typed_values(ByteRange message, const Tensor& tensor, std::uint32_t field);
  [[nodiscard]] StoragePtr external_values(const std::map<std::string, std::string>& keys, const Tensor& tensor);
  const Tensor& add(Parsed parsed);

  WireFile& file_;
  const Input& input_;
  Checkpoint& checkpoint_;
  SideFiles side_files_;
  UniqueNames repeats_;
  /// The tensors that have values in a second place, which ONNX ignores, and the size of those.
  std::vector<std::string> doubly_stored_;
  std::uint64_t ignored_bytes_ = 0;
  /// Tensors that name the same range of the same file are tied.
  std::map<std::tuple<std::string, std::uint64_t, std::uint64_t>, StoragePtr> external_ranges_;
};

}  // namespace tensorctl::onnx
