// Plans packs by dtype and size, and copies tensors into and out of them.
#include "tensorctl/packer.h"

#include "core/checked.h"
#include "tensorctl/content.h"

namespace tensorctl {
namespace {

bool is_plain(const Tensor& tensor) {
  return info(tensor.dtype).is_addressable() && !tensor.sparse && !tensor.quantization && !tensor.placement;
}

std::string description(const Tensor& tensor) {
  return text("{}{} {}", is_plain(tensor) ? "" : "unpackable ", to_string(tensor.dtype), shape_text(tensor.shape));
}

void require_agreement(std::span<const std::vector<Tensor>> lists) {
  const std::vector<Tensor>& first = lists.front();
  for (std::size_t device = 1; device < lists.size(); ++device) {
    if (lists[device].size() != first.size()) {
      fail(ErrorCode::invalid_argument, "device {} has {}, but device 0 has {}", device,
           count_text(lists[device].size(), "tensor"), first.size());
    }
    for (std::size_t position = 0; position < first.size(); ++position) {
      const Tensor& tensor = lists[device][position];
      if (tensor.dtype == first[position].dtype && tensor.shape == first[position].shape &&
          is_plain(tensor) == is_plain(first[position]))
        continue;
      fail(ErrorCode::invalid_argument, "at position {}, device {} has {}, but device 0 has {}", position, device,
           description(tensor), description(first[position]));
    }
  }
}

Tensor concatenate(std::span<const Tensor> tensors, Pack& pack) {
  std::uint64_t total = 0;
  for (const Tensor& tensor : tensors) total = checked_add(total, tensor.byte_size());
  std::vector<std::byte> bytes(total);
  MutableBytes free = bytes;
  for (const Tensor& tensor : tensors) {
    read_into(tensor, free.first(tensor.byte_size()));
    free = free.subspan(tensor.byte_size());
    pack.shapes.push_back(tensor.shape);
    pack.names.push_back(tensor.name);
  }
  const DType dtype = tensors.front().dtype;
  return make_tensor(tensors.front().name, dtype, {static_cast<std::int64_t>(total / info(dtype).block_bytes)},
                     make_storage(std::move(bytes)));
}

void append_views(const Tensor& packed, const Pack& pack, std::vector<Tensor>& list) {
  std::uint64_t total = 0;
  for (const Shape& shape : pack.shapes) total = checked_add(total, element_count(shape));
  if (pack.first != list.size() || pack.names.size() != pack.shapes.size() || !is_plain(packed) ||
      packed.element_count() != total) {
    fail(ErrorCode::invalid_argument, "the packing has {} elements for position {}, but there is {} for position {}",
         total, pack.first, description(packed), list.size());
  }
  const bool is_as_stored = packed.is_contiguous() && !packed.conjugate && !packed.negate;
  const StoragePtr storage = is_as_stored ? packed.storage : content_of(packed);
  std::uint64_t offset = is_as_stored ? packed.byte_offset : 0;
  for (std::size_t index = 0; index < pack.shapes.size(); ++index) {
    Tensor& view = list.emplace_back(Tensor{pack.names[index], packed.dtype, pack.shapes[index]});
    if (view.element_count() == 0) continue;
    view.storage = storage;
    view.byte_offset = std::exchange(offset, offset + view.byte_size());
  }
}

}  // namespace

PackedTensors pack_small_tensors(std::span<const std::vector<Tensor>> lists, const PackOptions& options) {
  if (options.max_groups == 0) fail(ErrorCode::invalid_argument, "max_groups must be at least 1");
  PackedTensors result{std::vector<std::vector<Tensor>>(lists.size())};
  if (lists.empty()) return result;
  require_agreement(lists);
  const std::vector<Tensor>& model = lists.front();
  const auto is_small = [&](std::size_t position) {
    return is_plain(model[position]) && model[position].byte_size() <= options.max_bytes;
  };
  for (std::size_t first = 0, count = 0; first < model.size(); first += count) {
    count = 1;
    while (is_small(first) && count < options.max_groups && first + count < model.size() && is_small(first + count) &&
           model[first + count].dtype == model[first].dtype)
      ++count;
    for (std::size_t device = 0; device < lists.size(); ++device) {
      std::vector<Tensor>& packed = result.lists[device];
      if (count == 1) {
        packed.push_back(lists[device][first]);
      } else {
        Pack& pack = result.packing[{device, packed.size()}] = {first};
        packed.push_back(concatenate(std::span(lists[device]).subspan(first, count), pack));
      }
    }
  }
  return result;
}

std::vector<std::vector<Tensor>> unpack_small_tensors(std::span<const std::vector<Tensor>> lists,
                                                      const Packing& packing) {
  std::vector<std::vector<Tensor>> result(lists.size());
  std::size_t unpacked = 0;
  for (std::size_t device = 0; device < lists.size(); ++device) {
    for (std::size_t position = 0; position < lists[device].size(); ++position) {
      const auto pack = packing.find({device, position});
      if (pack == packing.end()) {
        result[device].push_back(lists[device][position]);
      } else {
        append_views(lists[device][position], pack->second, result[device]);
        ++unpacked;
      }
    }
  }
  if (unpacked != packing.size())
    fail(ErrorCode::invalid_argument, "the packing has {}, but the lists only {}", count_text(packing.size(), "pack"),
         unpacked);
  return result;
}

}  // namespace tensorctl
