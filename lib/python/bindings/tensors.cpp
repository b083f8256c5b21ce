// Tensors to and from the memory of Python's frameworks.
#include <nanobind/ndarray.h>

#include <algorithm>
#include <map>

#include "python/bindings/bindings.h"
#include "tensorctl/content.h"
#include "tensorctl/dlpack.h"

namespace tensorctl::python {
namespace {

Tensor borrowed_tensor(const std::string& dtype, Shape shape, Shape strides, std::uint64_t byte_offset,
                       std::uintptr_t address, std::size_t byte_size, nb::handle owner) {
  Tensor tensor{.dtype = dtype_named(dtype), .shape = std::move(shape)};
  if (tensor.element_count() == 0) return tensor;
  tensor.storage = borrow_storage({memory_at(address), byte_size}, keep_alive(owner));
  tensor.byte_offset = byte_offset;
  tensor.strides = std::move(strides);
  return tensor;
}

Tensor string_tensor(Shape shape, const std::vector<nb::bytes>& items) {
  std::vector<std::string> strings;
  strings.reserve(items.size());
  for (const nb::bytes& item : items) strings.emplace_back(item.c_str(), item.size());
  return make_string_tensor({}, std::move(shape), strings);
}

Tensor sparse_tensor(int layout, Shape shape, Tensor values, Tensor indices, std::optional<Tensor> starts,
                     bool coalesced) {
  const DType dtype = values.dtype;
  return {.dtype = dtype,
          .shape = std::move(shape),
          .sparse = std::make_shared<Sparse>(Sparse{static_cast<SparseLayout>(layout), std::move(values),
                                                    std::move(indices), std::move(starts), coalesced})};
}

nb::object sparse_parts(const Tensor& tensor) {
  if (!tensor.sparse) return nb::none();
  const Sparse& parts = *tensor.sparse;
  const auto named = [&](const Tensor& part) { return nb::cast(part.tied_as(tensor.name)); };
  return nb::make_tuple(static_cast<int>(parts.layout), named(parts.values), named(parts.indices),
                        parts.starts ? named(*parts.starts) : nb::none(), parts.coalesced);
}

/// Dense and row-major on a storage of its own, with the flags applied.
Tensor plain_tensor(const Tensor& tensor) {
  const StoragePtr content = content_of(tensor);
  Tensor plain = make_tensor(tensor.name, tensor.dtype, tensor.shape, slice_storage(content, 0, content->size()));
  plain.quantization = tensor.quantization;
  plain.residue = tensor.residue;
  return plain;
}

Tensor strided_view(Tensor tensor, Shape shape, Shape strides, std::uint64_t byte_offset) {
  tensor.shape = std::move(shape);
  tensor.strides = std::move(strides);
  tensor.byte_offset = byte_offset;
  tensor.placement = nullptr;
  if (tensor.element_count() == 0) return {.name = tensor.name, .dtype = tensor.dtype, .shape = tensor.shape};
  validate(tensor, no_limits);
  return tensor;
}

nb::list string_items(const Tensor& tensor) {
  std::vector<std::string> strings;
  run_interruptibly([&] { strings = read_strings(tensor); }, tensor.byte_size());
  nb::list items;
  for (const std::string& string : strings) items.append(nb::bytes(string.data(), string.size()));
  return items;
}

nb::tuple describe_dlpack(nb::handle capsule) {
  nb::ndarray<nb::ro> array;
  if (!nb::try_cast(capsule, array, false)) throw nb::type_error("its DLPack capsule is not valid");
  const nb::dlpack::dtype type = array.dtype();
  const DType dtype = dtype_from_dlpack(type.code, type.bits, type.lanes);
  Shape shape;
  Shape strides;
  for (std::size_t axis = 0; axis < array.ndim(); ++axis) {
    shape.push_back(static_cast<std::int64_t>(array.shape(axis)));
    strides.push_back(array.stride(axis));
  }
  const auto address = reinterpret_cast<std::uintptr_t>(array.data());
  const int device = array.device_type();
  return nb::make_tuple(std::string(to_string(dtype)), shape, strides, address, device, capsule_of(std::move(array)));
}

nb::tuple materialize_for_python(const Opened& from, const std::vector<Tensor>& tensors, bool is_last_use,
                                 bool confirms_reads, unsigned threads) {
  Materialized memory;
  run_interruptibly(
      [&] {
        memory = materialize(tensors, {from.mappings.get(), is_last_use, confirms_reads, threads});
      },
      total_bytes(tensors));
  nb::list blocks;
  for (const MemoryBlock& block : memory.blocks) {
    blocks.append(
        nb::ndarray<nb::numpy, std::uint8_t>(block.bytes.data(), {block.bytes.size()}, capsule_of(block.owner)));
  }
  nb::list places;
  for (const auto& [block, offset] : memory.places) places.append(nb::make_tuple(block, offset));
  return nb::make_tuple(blocks, places);
}

/// Tensors that are the same view stay so.
std::vector<Tensor> cast_all(std::vector<Tensor> tensors, const std::string& dtype_name) {
  const DType dtype = dtype_named(dtype_name);
  std::multimap<std::pair<const Storage*, std::uint64_t>, std::pair<Tensor, Tensor>> done;
  for (Tensor& tensor : tensors) {
    const std::pair place(tensor.storage.get(), tensor.byte_offset);
    const auto [first, last] = done.equal_range(place);
    auto tie = std::find_if(first, last,
                            [&](const auto& each) { return tensor.storage && each.second.first.is_same_view(tensor); });
    if (tie == last) tie = done.emplace(place, std::pair(tensor, cast(tensor, dtype)));
    Tensor converted = tie->second.second.tied_as(tensor.name);
    converted.residue = tensor.residue;
    tensor = std::move(converted);
  }
  return tensors;
}

/// The storage of a tensor that lies in memory of the package's own.
nb::object storage_as_array(const Tensor& tensor) {
  const std::optional<Bytes> memory =
      tensor.storage ? tensor.storage->find_mapped(0, tensor.storage->size()) : std::nullopt;
  if (!memory) refuse("this tensor is not in memory");
  return nb::cast(nb::ndarray<nb::numpy, std::uint8_t>(const_cast<std::byte*>(memory->data()), {memory->size()},
                                                       capsule_of(tensor.storage)));
}

nb::tuple viewed_blocks(const std::vector<Tensor>& tensors) {
  const ViewedBlocks viewed = find_viewed_blocks(tensors);
  nb::list places;
  for (const auto& [block, offset] : viewed.places) places.append(nb::make_tuple(block, offset));
  return nb::make_tuple(viewed.blocks, places);
}

void bind_tensor_class(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def_rw("name", &Tensor::name)
      .def_rw("original_name", &Tensor::original_name)
      .def_rw("conjugate", &Tensor::conjugate)
      .def_rw("negate", &Tensor::negate)
      .def_ro("shape", &Tensor::shape)
      .def_ro("byte_offset", &Tensor::byte_offset)
      .def_prop_ro("dtype", [](const Tensor& tensor) { return std::string(to_string(tensor.dtype)); })
      .def_prop_ro(
          "item_bytes",
          [](const Tensor& tensor) { return info(tensor.dtype).is_addressable() ? info(tensor.dtype).block_bytes : 0; })
      .def_prop_ro("is_block_type", [](const Tensor& tensor) { return info(tensor.dtype).kind == DTypeKind::block; })
      .def_prop_ro("strides",
                   [](const Tensor& tensor) {
                     return tensor.strides.empty() ? row_major_strides(tensor.shape) : tensor.strides;
                   })
      .def_prop_ro("role",
                   [](const Tensor& tensor) { return nb::make_tuple(tensor.residue.format, tensor.residue.bytes); })
      .def_prop_ro("sparse", sparse_parts)
      .def_prop_ro("quantization",
                   [](const Tensor& tensor) -> nb::object {
                     const Quantization* scheme = tensor.quantization.get();
                     if (scheme == nullptr) return nb::none();
                     return nb::make_tuple(scheme->scales, scheme->zero_points, scheme->axis);
                   })
      .def("set_role",
           [](Tensor& tensor, std::string format, std::string role) {
             tensor.residue = {std::move(format), std::move(role)};
           })
      .def_prop_ro(
          "has_float_zero_points",
          [](const Tensor& tensor) { return tensor.quantization && tensor.quantization->has_float_zero_points; })
      .def("set_quantization",
           [](Tensor& tensor, std::vector<double> scales, std::vector<double> zero_points, int axis, bool are_floats) {
             Quantization scheme{std::move(scales), std::move(zero_points)};
             if (axis >= 0) scheme.axis = static_cast<std::uint32_t>(axis);
             scheme.has_float_zero_points = are_floats;
             tensor.quantization = std::make_shared<Quantization>(std::move(scheme));
           })
      .def("set_placement",
           [](Tensor& tensor, Shape full_shape, Shape start) {
             tensor.placement = std::make_shared<Placement>(Placement{std::move(full_shape), std::move(start)});
           })
      .def("view", strided_view)
      .def("view_as",
           [](Tensor bytes, const std::string& dtype, Shape shape, Shape strides, std::uint64_t byte_offset) {
             bytes.dtype = dtype_named(dtype);
             return strided_view(std::move(bytes), std::move(shape), std::move(strides), byte_offset);
           })
      .def("storage_as_array", storage_as_array)
      .def("plain", plain_tensor)
      .def("decoded", [](const Tensor& tensor) { return cast(tensor, DType::f32); })
      .def("strings", string_items);
}

}  // namespace

std::shared_ptr<const void> keep_alive(nb::handle owner) {
  return {owner.inc_ref().ptr(), [](PyObject* held) {
            if (Py_IsInitialized() == 0) return;
            in_python([&] {
              const PyGILState_STATE state = PyGILState_Ensure();
              Py_DecRef(held);
              PyGILState_Release(state);
            });
          }};
}

std::uint64_t total_bytes(const std::vector<Tensor>& tensors) {
  std::uint64_t total = 0;
  for (const Tensor& tensor : tensors) total += std::min(tensor.viewed_range().size(), UINT64_MAX - total);
  return total;
}

DType dtype_named(const std::string& name) {
  const std::optional<DType> dtype = find_dtype_as_spelled(name);
  if (!dtype) refuse(quote(name) + " is not a dtype; they are named like f32, f16 and bf16");
  return *dtype;
}

void bind_tensors(nb::module_& module) {
  bind_tensor_class(module);
  module.def("borrowed_tensor", borrowed_tensor);
  module.def("string_tensor", string_tensor);
  module.def("sparse_tensor", sparse_tensor, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  module.def("describe_dlpack", describe_dlpack);
  module.def("materialize", materialize_for_python);
  module.def("cast_all", cast_all);
  module.def("viewed_blocks", viewed_blocks);
  nb::class_<SnapshotMemory>(module, "SnapshotMemory").def(nb::init<>());
  module.def("snapshot", [](std::vector<Tensor> tensors, const SnapshotMemory& memory, unsigned threads) {
    run_interruptibly([&] { tensors = snapshot(std::move(tensors), memory, threads); });
    return tensors;
  });
}

}  // namespace tensorctl::python
