// Decodes each tensor once, and gives pages back on release.
#include "reader/tensor_memory.h"

#include <algorithm>
#include <vector>

#include "os/pages.h"

namespace tensorctl::embedded {
namespace {

bool have_same_parts(const Sparse& left, const Sparse& right) {
  return left.layout == right.layout && left.values.is_same_view(right.values) &&
         left.indices.is_same_view(right.indices) && (!left.starts || left.starts->is_same_view(*right.starts));
}

bool have_same_content(const Tensor& left, const Tensor& right) {
  if (left.dtype != right.dtype || left.conjugate != right.conjugate || left.negate != right.negate) return false;
  if (left.sparse && right.sparse) return left.shape == right.shape && have_same_parts(*left.sparse, *right.sparse);
  // A reshaped tie has the same bytes too.
  return left.is_same_view(right) ||
         (left.storage == right.storage && left.byte_offset == right.byte_offset && left.is_contiguous() &&
          right.is_contiguous() && left.element_count() == right.element_count());
}

}  // namespace

DecodedValues::~DecodedValues() { os::drop_pages(bytes()); }

DecodedPtr TensorMemory::decode_once(const Tensor& tensor, DType dtype, const std::function<DecodedPtr()>& decode) {
  Entry& entry = entry_of(tensor, dtype);
  const std::lock_guard lock(entry.mutex);
  entry.held = entry.handed_out.lock();
  if (!entry.held) entry.handed_out = entry.held = decode();
  return entry.held;
}

DecodedPtr TensorMemory::find_decoded(const Tensor& tensor, DType dtype) {
  Entry& entry = entry_of(tensor, dtype);
  const std::lock_guard lock(entry.mutex);
  return entry.handed_out.lock();
}

void TensorMemory::note_mapped(const Tensor& tensor, DType dtype, Bytes bytes) {
  Entry& entry = entry_of(tensor, dtype);
  const std::lock_guard lock(entry.mutex);
  if (entry.mapped.empty()) entry.mapped = bytes;
  const std::byte* end = std::max(entry.mapped.data() + entry.mapped.size(), bytes.data() + bytes.size());
  const std::byte* begin = std::min(entry.mapped.data(), bytes.data());
  entry.mapped = {begin, static_cast<std::size_t>(end - begin)};
}

void TensorMemory::release(const Tensor& tensor) {
  std::vector<Entry*> forms;
  {
    const std::lock_guard lock(mutex_);
    for (auto [each, end] = entries_.equal_range(place_of(tensor)); each != end; ++each) {
      if (have_same_content(*each->second.tensor, tensor)) forms.push_back(&each->second);
    }
  }
  for (Entry* entry : forms) {
    const std::lock_guard lock(entry->mutex);
    entry->held.reset();
    os::drop_pages(entry->mapped);
  }
}

TensorMemory::Place TensorMemory::place_of(const Tensor& tensor) {
  const void* holder =
      tensor.sparse ? static_cast<const void*>(tensor.sparse->values.storage.get()) : tensor.storage.get();
  return {reinterpret_cast<std::uintptr_t>(holder), tensor.byte_offset};
}

TensorMemory::Entry& TensorMemory::entry_of(const Tensor& tensor, DType dtype) {
  const Place place = place_of(tensor);
  const std::lock_guard lock(mutex_);
  for (auto [each, end] = entries_.equal_range(place); each != end; ++each) {
    if (each->second.dtype == dtype && have_same_content(*each->second.tensor, tensor)) return each->second;
  }
  Entry& entry = entries_.emplace(std::piecewise_construct, std::tuple(place), std::tuple())->second;
  entry.tensor = &tensor;
  entry.dtype = dtype;
  return entry;
}

}  // namespace tensorctl::embedded
