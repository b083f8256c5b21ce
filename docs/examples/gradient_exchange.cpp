// Averages the gradients of four workers as a parameter server would: pack, compress, add, unpack.
// The workers are loop iterations here. Only the bytes of `SplitBytes` would cross a network.
#include <tensorctl/tensorctl.h>

#include <cstdio>

namespace tc = tensorctl;

int main() {
  constexpr std::size_t workers = 4;
  std::vector<std::vector<tc::Tensor>> gradients;
  for (std::size_t worker = 0; worker < workers; ++worker) {
    const auto value = static_cast<float>(worker + 1);
    gradients.push_back({tc::make_tensor("embedding", {1000, 512}, std::vector<float>(512'000, value)),
                         tc::make_tensor("norm.weight", {512}, std::vector<float>(512, value / 2)),
                         tc::make_tensor("norm.bias", {512}, std::vector<float>(512, -value))});
  }

  tc::PackedTensors packed = tc::pack_small_tensors(gradients);
  for (std::size_t message = 0; message < packed.lists.front().size(); ++message) {
    const tc::Tensor first = packed.lists.front()[message];
    tc::Split16Tensor sum(first.element_count(), workers);
    for (const std::vector<tc::Tensor>& list : packed.lists) {
      const tc::Split16Tensor own(list[message], workers);
      // Each worker sends split i to worker i, which adds it up.
      for (std::size_t owner = 0; owner < workers; ++owner) {
        const std::uint64_t offset = own.split_offset(owner);
        const tc::SplitBytes sent = own.bytes(offset, own.split_offset(owner + 1) - offset);
        sum.add(sent.view(), offset);
      }
    }
    std::vector<float> mean(sum.size());
    sum.decompress(mean);
    for (float& value : mean) value /= workers;
    const tc::Tensor result = tc::make_tensor(first.name, first.shape, std::move(mean));
    for (std::vector<tc::Tensor>& list : packed.lists) list[message] = result;
  }

  const auto means = tc::unpack_small_tensors(packed.lists, packed.packing);
  std::printf("%zu tensors in %zu messages\n", gradients.front().size(), packed.lists.front().size());
  for (const tc::Tensor& tensor : means.front()) {
    std::printf("%s %g\n", tensor.name.c_str(), static_cast<double>(tc::read_values<float>(tensor).back()));
  }
}
