// Groups tensors by their storages and views.
#include "storage/ties.h"

#include <map>
#include <numeric>
#include <tuple>
#include <unordered_map>

namespace tensorctl {

std::vector<std::size_t> tie_leaders(std::span<const Tensor> tensors) {
  std::unordered_map<const Storage*, std::size_t> users;
  users.reserve(tensors.size());
  for (const Tensor& tensor : tensors) ++users[holder_of(tensor).storage.get()];

  std::vector<std::size_t> leaders(tensors.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  std::map<std::tuple<const Storage*, std::uint64_t, DType, Shape, Shape>, std::size_t> first_at_place;
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    const Tensor& tensor = tensors[index];
    const Storage* storage = holder_of(tensor).storage.get();
    if (storage == nullptr || users[storage] == 1) continue;
    const Shape strides = tensor.is_contiguous() ? Shape() : tensor.strides;
    const std::size_t first =
        first_at_place.try_emplace({storage, tensor.byte_offset, tensor.dtype, tensor.shape, strides}, index)
            .first->second;
    if (tensor.is_same_view(tensors[first])) leaders[index] = first;
  }
  return leaders;
}

}  // namespace tensorctl
