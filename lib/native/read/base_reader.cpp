// Lines the base's tensors up as streams, and checks that they have not changed.
#include "native/read/base_reader.h"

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

BaseReader::BaseReader(const OpenedBase& base, std::span<const Stream> streams,
                       std::function<Checkpoint()> open_as_first_release)
    : path_(base.place.label()), open_as_first_release_(std::move(open_as_first_release)), references_(streams.size()) {
  for (std::size_t index = 0; index < streams.size(); ++index) {
    Reference& reference = references_[index];
    const std::uint64_t size = streams[index].size;
    if (open_as_first_release_) reference.ranges = streams[index].base_ranges;
    try {
      reference.bytes = base.problem ? unreadable_storage(size, *base.problem)
                                     : reference_bytes(base.checkpoint, streams[index].base_ranges, size);
    } catch (const Error& error) {
      reference.bytes = find_first_release_bytes(reference, size);
      if (!reference.bytes) reference.bytes = unreadable_storage(size, changed(error.detail()));
    }
    reference.is_sequential = reference.bytes->is_sequential();
  }
}

StoragePtr BaseReader::find_first_release_bytes(const Reference& reference, std::uint64_t byte_size) const {
  if (!open_as_first_release_) return nullptr;
  // The caller reports what is wrong with the base as it reads today, so these errors are dropped.
  const auto base = first_release_base_.get([&] {
    try {
      return open_as_first_release_();
    } catch (const Error&) {
      return Checkpoint();
    }
  });
  return *reference.first_release_bytes.get([&] {
    try {
      return reference_bytes(*base, reference.ranges, byte_size);
    } catch (const Error&) {
      return StoragePtr();
    }
  });
}

Error BaseReader::changed(std::string_view how) const {
  return Error(ErrorCode::corrupt, text("its base {} has changed since this file was saved: {}", quote(path_), how))
      .set_remedy(Remedy::moved_base);
}

void BaseReader::read(std::size_t stream, std::uint64_t offset, std::uint64_t expected_checksum,
                      MutableBytes into) const {
  const Reference& reference = references_[stream];
  reference.was_read = true;
  // Even a caller who skips checksums must not get values from the wrong file.
  const auto holds_them = [&](const StoragePtr& bytes) {
    if (bytes) bytes->read(offset, into);
    return bytes && checksum(into) == expected_checksum;
  };
  if (holds_them(reference.bytes)) return;
  if (!holds_them(find_first_release_bytes(reference, reference.bytes->size()))) throw changed("the values differ");
  reference.needs_first_release = true;
}

void BaseReader::release_caches(std::size_t stream) const {
  const Reference& reference = references_[stream];
  if (!reference.was_read.exchange(false)) return;
  reference.bytes->release_caches();
  if (reference.needs_first_release) find_first_release_bytes(reference, reference.bytes->size())->release_caches();
}

}  // namespace tensorctl::native
