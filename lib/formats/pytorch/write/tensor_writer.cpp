// Emits the rebuild call for each kind of tensor.
#include "formats/pytorch/write/tensor_writer.h"

#include <algorithm>
#include <cmath>

#include "core/checked.h"
#include "formats/kit/flat_output.h"
#include "formats/pytorch/torch_names.h"
#include "tensorctl/content.h"
#include "tensorctl/storage_manager.h"

namespace tensorctl::pytorch {
namespace {

using pickle::Op;

const TorchType& torch_type_of(const Tensor& tensor) {
  const TorchType* type = find_torch_type(&TorchType::dtype, tensor.dtype);
  const bool needs_scales =
      info(tensor.dtype).kind == DTypeKind::quantized || tensor.dtype == DType::u4 || tensor.dtype == DType::u2;
  if (type == nullptr || needs_scales != (tensor.quantization != nullptr)) {
    if (type == nullptr || tensor.dtype == DType::u4 || tensor.dtype == DType::u2) fail_dtype(tensor, "PyTorch");
    in_tensor(tensor.name, [&] {
      fail(ErrorCode::unsupported, "PyTorch has {} only {} quantization scales", to_string(tensor.dtype),
           needs_scales ? "with" : "without");
    });
  }
  if (tensor.dtype == DType::f4_e2m1 && (tensor.shape.empty() || tensor.shape.back() % 2 != 0)) {
    in_tensor(tensor.name, [] { fail(ErrorCode::unsupported, "PyTorch needs f4_e2m1 rows to fill whole bytes"); });
  }
  return *type;
}

bool can_be_torch_view(const Tensor& view) {
  if (view.dtype == DType::string) return false;
  const bool has_flags = view.conjugate || view.negate;
  return std::none_of(view.strides.begin(), view.strides.end(), [](std::int64_t stride) { return stride < 0; }) &&
         view.byte_offset % info(view.dtype).block_bytes == 0 && !(has_flags && view.quantization);
}

Tensor as_plain_copy(Tensor tensor) {
  tensor.storage = content_of(tensor);
  tensor.byte_offset = 0;
  tensor.strides.clear();
  tensor.conjugate = tensor.negate = false;
  return tensor;
}

/// torch wants COO indices in 64 bits.
Tensor as_i64(const Tensor& indices) {
  if (indices.dtype == DType::i64) return indices;
  const std::vector<std::int32_t> narrow = read_values<std::int32_t>(indices);
  return make_tensor(indices.name, indices.shape, std::vector<std::int64_t>(narrow.begin(), narrow.end()));
}

bool can_have_gradient(DType dtype) {
  return info(dtype).kind == DTypeKind::floating || info(dtype).kind == DTypeKind::complex;
}

bool are_integers(const std::vector<double>& numbers) {
  return std::all_of(numbers.begin(), numbers.end(),
                     [](double number) { return std::abs(number) < 0x1p53 && number == std::trunc(number); });
}

}  // namespace

bool keeps_layout(const Tensor& tensor) {
  return tensor.sparse ? !tensor.quantization && !tensor.conjugate && !tensor.negate : can_be_torch_view(tensor);
}

TensorWriter::TensorWriter(const Checkpoint& checkpoint, PickleWriter& out) : out_(out) {
  StorageManager manager;
  std::vector<const Tensor*> originals;
  const auto add = [&](const Tensor& original, Tensor saved, const std::string& name) {
    saved.name = name;
    torch_type_of(saved);
    manager.add(std::move(saved));
    originals.push_back(&original);
  };
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (!tensor.sparse) {
      add(tensor, tensor, tensor.name);
      continue;
    }
    torch_type_of(tensor);
    const Sparse& parts = *tensor.sparse;
    if (!keeps_layout(tensor)) {
      Tensor dense = as_plain_copy(tensor);
      dense.sparse = nullptr;
      add(tensor, dense, tensor.name);
      continue;
    }
    if (parts.starts)
      add(*parts.starts, parts.starts->dtype == parts.indices.dtype ? *parts.starts : as_i64(*parts.starts),
          tensor.name);
    add(parts.indices,
        parts.starts && parts.starts->dtype == parts.indices.dtype ? parts.indices : as_i64(parts.indices),
        tensor.name);
    add(parts.values, parts.values, tensor.name);
  }

  StoragePlan plan = manager.flush({.find_equal_bytes = false});
  for (const PlannedStorage& storage : plan.storages) {
    std::optional<DType> only_dtype = plan.tensors[storage.users.front()].dtype;
    for (const std::size_t user : storage.users) {
      if (plan.tensors[user].dtype != only_dtype ||
          storage.bytes->size() % info(plan.tensors[user].dtype).block_bytes != 0)
        only_dtype.reset();
    }
    record_of_storage_[storage.bytes.get()] = {only_dtype};
    for (const std::size_t user : storage.users) {
      Tensor& view = plan.tensors[user];
      // A quantized tensor cannot be a view of an untyped storage.
      if (can_be_torch_view(view) && (only_dtype || !view.quantization)) continue;
      if (storage.users.size() > 1) untied_.push_back(view.name);
      view = as_plain_copy(view);
      view.storage = slice_storage(view.storage, 0, view.storage->size());
    }
  }
  for (std::size_t index = 0; index < originals.size(); ++index) {
    Tensor& view = plan.tensors[index];
    if (!view.storage) view.storage = borrow_storage({});
    views_.emplace(originals[index], std::move(view));
  }
}

void TensorWriter::write_view(const Tensor& view, bool is_typed) {
  Record& record = record_of_storage_.try_emplace(view.storage.get(), Record{view.dtype}).first->second;
  if (!record.key) {
    record.key = records_.size();
    records_.push_back({text("archive/data/{}", records_.size()), view.storage, view.name});
  }
  const DTypeInfo& type = info(view.dtype);
  out_.tuple([&] {
    out_.string("storage");
    out_.global(is_typed ? torch_type_of(view).storage_class : untyped_storage);
    out_.string(std::to_string(*record.key));
    out_.string("cpu");
    out_.integer(static_cast<std::int64_t>(view.storage->size() / (is_typed ? type.block_bytes : 1U)));
  });
  out_.op(Op::persistent_id);
  Shape shape = view.shape;
  const bool counts_pairs = view.dtype == DType::f4_e2m1;
  if (counts_pairs) shape.back() /= 2;
  out_.integer(
      static_cast<std::int64_t>(view.byte_offset / type.block_bytes * (counts_pairs ? 1U : type.block_elements)));
  out_.integer_tuple(shape);
  out_.integer_tuple(view.strides.empty() ? row_major_strides(shape) : view.strides);
}

void TensorWriter::write_numbers(const std::vector<double>& numbers, DType dtype, const std::string& name) {
  const Shape shape = {std::ssize(numbers)};
  const Tensor tensor =
      dtype == DType::i64   ? make_tensor(name, shape, std::vector<std::int64_t>(numbers.begin(), numbers.end()))
      : dtype == DType::f32 ? make_tensor(name, shape, std::vector<float>(numbers.begin(), numbers.end()))
                            : make_tensor(name, shape, numbers);
  Tensor view = tensor;
  if (!view.storage) view.storage = borrow_storage({});
  write_dense(view, [] {});
  out_.op(Op::reduce);
}

void TensorWriter::write_quantization(const Tensor& view) {
  const Quantization& scheme = *view.quantization;
  const bool has_integer_zeros = are_integers(scheme.zero_points);
  if (!scheme.axis && !has_integer_zeros) {
    in_tensor(view.name, [] { fail(ErrorCode::unsupported, "PyTorch needs its zero point to be an integer"); });
  }
  out_.tuple([&] {
    if (!scheme.axis) {
      out_.global("torch.per_tensor_affine");
      out_.real(scheme.scales.front());
      return out_.integer(static_cast<std::int64_t>(scheme.zero_points.front()));
    }
    // torch tells its two per-channel schemes apart by the dtype of the zero points.
    const bool is_float = scheme.has_float_zero_points || !has_integer_zeros || !info(view.dtype).is_addressable();
    out_.global("torch.per_channel_affine");
    write_numbers(scheme.scales, is_float ? DType::f32 : DType::f64, view.name);
    write_numbers(scheme.zero_points, is_float ? DType::f32 : DType::i64, view.name);
    out_.integer(*scheme.axis);
  });
}

/// Writes the function, then whatever `between` writes, then the arguments.
void TensorWriter::write_dense(const Tensor& view, const std::function<void()>& between) {
  const auto known = record_of_storage_.find(view.storage.get());
  const bool is_typed =
      !torch_type_of(view).storage_class.empty() && (known == record_of_storage_.end() || known->second.only_dtype);
  out_.global(view.quantization ? "torch._utils._rebuild_qtensor"
              : is_typed        ? "torch._utils._rebuild_tensor_v2"
                                : "torch._utils._rebuild_tensor_v3");
  between();
  out_.tuple([&] {
    write_view(view, is_typed);
    if (view.quantization) write_quantization(view);
    out_.boolean(has_role(view, role::requires_grad) && can_have_gradient(view.dtype));
    out_.call("collections.OrderedDict", [] {});
    if (!is_typed) out_.global(torch_type_of(view).name);
    const bool conjugates = view.conjugate && info(view.dtype).kind == DTypeKind::complex;
    if (!conjugates && !view.negate) return;
    out_.op(Op::empty_dict);
    out_.set_items([&] {
      for (const auto& [bit, is_set] : {std::pair("conj", conjugates), std::pair("neg", view.negate)}) {
        if (!is_set) continue;
        out_.string(bit);
        out_.boolean(true);
      }
    });
  });
}

void TensorWriter::write_sparse_parts(const Tensor& tensor) {
  const Sparse& parts = *tensor.sparse;
  for (const Tensor* part : {parts.starts ? &*parts.starts : nullptr, &parts.indices, &parts.values}) {
    if (part == nullptr) continue;
    write_dense(views_.at(part), [] {});
    out_.op(Op::reduce);
  }
  out_.call("torch.Size", [&] { out_.integer_tuple(tensor.shape); });
  if (parts.layout == SparseLayout::coo) out_.boolean(parts.coalesced);
}

void TensorWriter::write_data(const Tensor& tensor, const std::function<void()>& between) {
  if (const auto view = views_.find(&tensor); view != views_.end()) return write_dense(view->second, between);
  out_.global("torch._utils._rebuild_sparse_tensor");
  between();
  out_.tuple([&] {
    out_.call("torch.serialization._get_layout",
              [&] { out_.string(sparse_layouts.at(static_cast<std::size_t>(tensor.sparse->layout))); });
    out_.tuple([&] { write_sparse_parts(tensor); });
  });
}

void TensorWriter::write(const Tensor& tensor, const std::function<void()>& write_attributes) {
  const auto write_plain = [&] {
    write_data(tensor, [] {});
    out_.op(Op::reduce);
  };
  if (has_role(tensor, role::parameter) || has_role(tensor, role::frozen_parameter)) {
    out_.call(write_attributes ? "torch._utils._rebuild_parameter_with_state" : "torch._utils._rebuild_parameter", [&] {
      write_plain();
      out_.boolean(has_role(tensor, role::parameter) && can_have_gradient(tensor.dtype));
      out_.call("collections.OrderedDict", [] {});
      if (write_attributes) write_attributes();
    });
  } else if (write_attributes) {
    out_.call("torch._tensor._rebuild_from_type_v2", [&] {
      write_data(tensor, [&] { out_.global("torch.Tensor"); });
      write_attributes();
    });
  } else {
    write_plain();
  }
}

}  // namespace tensorctl::pytorch
