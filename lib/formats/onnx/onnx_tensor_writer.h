// Writing ONNX tensors.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "containers/protobuf/wire_builder.h"
#include "core/storages.h"
#include "formats/onnx/onnx_schema.h"
#include "tensorctl/checkpoint.h"

namespace tensorctl::onnx {

/// Throws Error (unsupported), naming the tensor.
[[nodiscard]] const ElementType& element_type_of(const Tensor& tensor);

/// Only a tensor that came from ONNX is known to have the sorted, distinct indices that ONNX asks for.
[[nodiscard]] bool is_written_sparse(const Tensor& tensor);

/// True if tensors share memory, and only as external data can: whole, and as they did in an ONNX source.
[[nodiscard]] bool has_external_ties(const Checkpoint& checkpoint);

/// Makes tensor messages, and lays out the external data file if there is to be one.
class TensorWriter {
 public:
  /// With a `data_file`, all but small tensors go there.
  TensorWriter(const Checkpoint& checkpoint, std::optional<std::string> data_file);

  /// A tensor message, or a sparse one where is_written_sparse(). `name` may be empty.
  [[nodiscard]] WireBuilder message(const Tensor& tensor, const std::string& name);

  void write_data_file(Sink& sink, unsigned threads) const;

 private:
  struct Tie {
    std::size_t tensors = 0;
    std::optional<std::uint64_t> offset{};
  };

  /// The offset in the data file, or nothing for a tensor that stays in the model.
  [[nodiscard]] std::optional<std::uint64_t> place(const Tensor& tensor);

  std::optional<std::string> data_file_;
  std::unordered_map<const Storage*, Tie> ties_;
  std::vector<StoragePart> parts_;
  std::uint64_t data_bytes_ = 0;
};

}  // namespace tensorctl::onnx
