// Tensors as torch pickles them.
#pragma once

#include <unordered_map>

#include "containers/pickle/pickle_writer.h"
#include "containers/zip/zip_writer.h"
#include "tensorctl/checkpoint.h"

namespace tensorctl::pytorch {

/// Plans the storage records of a checkpoint, and pickles its tensors as views of them. Reads no weights.
class TensorWriter {
 public:
  /// Throws Error (unsupported) for a dtype that torch lacks.
  TensorWriter(const Checkpoint& checkpoint, PickleWriter& out);

  /// `write_attributes` may be empty.
  void write(const Tensor& tensor, const std::function<void()>& write_attributes);

  /// The records of what was written, named "archive/data/<key>".
  [[nodiscard]] std::vector<zip::NewMember> take_records() { return std::move(records_); }
  /// The tensors that shared memory in a way that torch cannot express, and so were copied.
  [[nodiscard]] const std::vector<std::string>& untied() const { return untied_; }

 private:
  struct Record {
    std::optional<DType> only_dtype;
    std::optional<std::size_t> key{};
  };

  void write_data(const Tensor& tensor, const std::function<void()>& between);
  void write_dense(const Tensor& view, const std::function<void()>& between);
  void write_view(const Tensor& view, bool is_typed);
  void write_quantization(const Tensor& view);
  void write_sparse_parts(const Tensor& tensor);
  void write_numbers(const std::vector<double>& numbers, DType dtype, const std::string& name);

  PickleWriter& out_;
  /// Dense tensors and the parts of sparse ones, each as the view to save.
  std::unordered_map<const Tensor*, Tensor> views_;
  std::unordered_map<const Storage*, Record> record_of_storage_;
  std::vector<zip::NewMember> records_;
  std::vector<std::string> untied_;
};

/// False for a tensor that PyTorch can hold only as a dense, row-major copy.
[[nodiscard]] bool keeps_layout(const Tensor& tensor);

}  // namespace tensorctl::pytorch
