#include "native/base_reader.h"

#include <algorithm>

#include "codec/checksum.h"
#include "core/fail.h"
#include "core/storages.h"
#include "tensorctl/content.h"

namespace tensorctl::native {
namespace {

Tensor with_axes(Tensor tensor, const std::vector<std::uint32_t>& axes) {
  const Shape shape = tensor.shape;
  const Shape strides = tensor.strides.empty() ? row_major_strides(shape) : tensor.strides;
  for (std::uint32_t axis = 0; axis < std::max(shape.size(), axes.size()); ++axis) {
    if (axes.size() != shape.size() || std::find(axes.begin(), axes.end(), axis) == axes.end()) {
      fail(ErrorCode::corrupt, "{} has another rank", quote(tensor.name));
    }
  }
  tensor.strides = strides;
  tensor.quantization = nullptr;
  tensor.placement = nullptr;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    tensor.shape[axis] = shape[axes[axis]];
    tensor.strides[axis] = strides[axes[axis]];
  }
  return tensor;
}

}  // namespace

StoragePtr reference_bytes(const Checkpoint& base, std::span<const BaseRange> ranges, std::uint64_t byte_size) {
  std::vector<StoragePart> parts;
  for (const BaseRange& range : ranges) {
    const Tensor* found = base.find(range.tensor);
    if (found == nullptr) fail(ErrorCode::corrupt, "it has no tensor {}", quote(range.tensor));
    if (found->sparse) fail(ErrorCode::corrupt, "{} is sparse", quote(range.tensor));
    Tensor tensor = range.axes.empty() ? *found : with_axes(*found, range.axes);
    if (range.dtype) tensor = cast(tensor, *range.dtype);
    if (tensor.byte_size() < range.size) fail(ErrorCode::corrupt, "{} is smaller", quote(range.tensor));
    parts.push_back({range.stream_offset, slice_storage(content_of(tensor), 0, range.size), range.tensor});
  }
  if (parts.size() == 1 && parts.front().bytes->size() == byte_size) return parts.front().bytes;
  return join_storages(std::move(parts), byte_size);
}

BaseReader::BaseReader(const OpenedBase& base, std::span<const Stream> streams)
    : path_(base.path), references_(streams.size()) {
  for (std::size_t index = 0; index < streams.size(); ++index) {
    Reference& reference = references_[index];
    const std::uint64_t size = streams[index].size;
    try {
      reference.bytes = base.problem ? unreadable_storage(size, *base.problem)
                                     : reference_bytes(base.checkpoint, streams[index].base_ranges, size);
    } catch (const Error& error) {
      reference.bytes = unreadable_storage(size, changed(error.detail()));
    }
    reference.is_sequential = reference.bytes->is_sequential();
  }
}

Error BaseReader::changed(std::string_view how) const {
  return {ErrorCode::corrupt,
          text("its base {} has changed since this file was saved: {} (--moved-base names a copy of the right one)",
               quote(path_), how)};
}

void BaseReader::read(std::size_t stream, std::uint64_t offset, std::uint64_t expected_checksum,
                      MutableBytes into) const {
  references_[stream].was_read = true;
  references_[stream].bytes->read(offset, into);
  // Even a caller who skips checksums must not get values from the wrong file.
  if (checksum(into) != expected_checksum) throw changed("the values differ");
}

void BaseReader::release_caches(std::size_t stream) const {
  if (references_[stream].was_read.exchange(false)) references_[stream].bytes->release_caches();
}

}  // namespace tensorctl::native
