// The names that PyTorch's reader and writer share.
#pragma once

#include <array>
#include <string_view>

#include "core/values/typed_values.h"
#include "tensorctl/tensor.h"

namespace tensorctl::pytorch {

inline constexpr std::string_view format_name = "pytorch";

struct TorchType {
  DType dtype;
  std::string_view name;
  /// Empty for the newer dtypes, which lie in an untyped storage.
  std::string_view storage_class;
};

inline constexpr auto torch_types = std::to_array<TorchType>({
    {DType::f32, "torch.float32", "torch.FloatStorage"},
    {DType::bf16, "torch.bfloat16", "torch.BFloat16Storage"},
    {DType::f16, "torch.float16", "torch.HalfStorage"},
    {DType::f64, "torch.float64", "torch.DoubleStorage"},
    {DType::i64, "torch.int64", "torch.LongStorage"},
    {DType::i32, "torch.int32", "torch.IntStorage"},
    {DType::i16, "torch.int16", "torch.ShortStorage"},
    {DType::i8, "torch.int8", "torch.CharStorage"},
    {DType::u8, "torch.uint8", "torch.ByteStorage"},
    {DType::boolean, "torch.bool", "torch.BoolStorage"},
    {DType::c64, "torch.complex64", "torch.ComplexFloatStorage"},
    {DType::c128, "torch.complex128", "torch.ComplexDoubleStorage"},
    {DType::qint8, "torch.qint8", "torch.QInt8Storage"},
    {DType::quint8, "torch.quint8", "torch.QUInt8Storage"},
    {DType::qint32, "torch.qint32", "torch.QInt32Storage"},
    {DType::u4, "torch.quint4x2", "torch.QUInt4x2Storage"},
    {DType::u2, "torch.quint2x4", "torch.QUInt2x4Storage"},
    {DType::u16, "torch.uint16", ""},
    {DType::u32, "torch.uint32", ""},
    {DType::u64, "torch.uint64", ""},
    {DType::f8_e4m3, "torch.float8_e4m3fn", ""},
    {DType::f8_e5m2, "torch.float8_e5m2", ""},
    {DType::f8_e4m3fnuz, "torch.float8_e4m3fnuz", ""},
    {DType::f8_e5m2fnuz, "torch.float8_e5m2fnuz", ""},
    {DType::f8_e8m0, "torch.float8_e8m0fnu", ""},
    {DType::f4_e2m1, "torch.float4_e2m1fn_x2", ""},
});

/// Null if no type has this value in `member`.
template <class T>
[[nodiscard]] constexpr const TorchType* find_torch_type(T TorchType::*member, std::type_identity_t<T> wanted) {
  for (const TorchType& type : torch_types) {
    if (type.*member == wanted) return &type;
  }
  return nullptr;
}

inline constexpr std::string_view untyped_storage = "torch.storage.UntypedStorage";
inline constexpr std::string_view meta_tensor = "torch._utils._rebuild_meta_tensor_no_storage";

/// In the order of SparseLayout.
inline constexpr std::array<std::string_view, 5> sparse_layouts = {
    "torch.sparse_coo", "torch.sparse_csr", "torch.sparse_csc", "torch.sparse_bsr", "torch.sparse_bsc"};

/// What a tensor was in Python, kept as its residue.
namespace role {
inline constexpr std::string_view parameter = "parameter";
inline constexpr std::string_view frozen_parameter = "frozen parameter";
inline constexpr std::string_view requires_grad = "requires_grad";
inline constexpr std::string_view numpy_array = "numpy.ndarray";
/// A Python attribute of a tensor or of a dict. It has no place in the tree, and its name starts with its owner's.
inline constexpr std::string_view attribute = "attribute";
/// The same, where the owner lies in a module.
inline constexpr std::string_view attribute_in_module = "attribute in a module";
}  // namespace role

[[nodiscard]] inline bool has_role(const Tensor& tensor, std::string_view role) {
  return tensor.residue.bytes == role && tensor.residue.format == format_name;
}

/// The exact types that no Python class names.
namespace exact {
/// Text that is the name of a class, a function or a dtype.
inline constexpr std::string_view global = "global";
/// An nn.Module. Its parameters, buffers and children stand directly in its state.
inline constexpr std::string_view module = "torch.nn.Module";
/// A module that another holds in a plain attribute, and not as a child.
inline constexpr std::string_view held_module = "torch.nn.Module attribute";
/// A reference to a tensor that the nearest module above it holds, and does not list in its state dict.
inline constexpr std::string_view module_attribute = "attribute";
/// Text that stands for an object that is spelt out elsewhere in the tree, because it contains itself.
inline constexpr std::string_view reference = "reference";
using added::attached;
using added::root;
}  // namespace exact

[[nodiscard]] inline bool is_module_type(std::string_view exact_type) {
  return exact_type == exact::module || exact_type == exact::held_module;
}

}  // namespace tensorctl::pytorch
