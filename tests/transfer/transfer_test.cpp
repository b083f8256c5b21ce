// Many tensors into a target at once.
#include <sys/wait.h>
#include <unistd.h>

#include <map>
#include <mutex>

#include "core/checked.h"
#include "support/support.h"

namespace tensorctl::testing {
namespace {

/// As a device would: each piece goes through a staging buffer.
class StagedTarget final : public TransferTarget {
 public:
  [[nodiscard]] MutableBytes buffer_for(std::size_t tensor, std::uint64_t offset, std::size_t byte_size) override {
    const std::lock_guard lock(mutex_);
    return staging_[{tensor, offset}] = std::vector<std::byte>(byte_size);
  }

  void take(std::size_t tensor, std::uint64_t offset, Bytes piece) override {
    const std::lock_guard lock(mutex_);
    std::string& whole = device[tensor];
    whole.resize(std::max(whole.size(), offset + piece.size()));
    whole.replace(offset, piece.size(), reinterpret_cast<const char*>(piece.data()), piece.size());
    staging_.erase({tensor, offset});
  }

  std::map<std::size_t, std::string> device;

 private:
  std::mutex mutex_;
  std::map<std::pair<std::size_t, std::uint64_t>, std::vector<std::byte>> staging_;
};

TEST_CASE("transfer: a target gets the row-major values of each tensor, and damage is an error") {
  const Tensor large = make_tensor("large", {700, 1000}, random_weights(700'000, 1));
  const Checkpoint model = checkpoint_of(
      {large, view_of(large, "turned", {1000, 700}, {1, 1000}, 0), make_tensor("small", {3}, counting(3))});
  std::string file = saved(model, {.compression = Compression::fast});
  StagedTarget target;
  transfer(loaded(file).tensors(), target, 3);
  for (std::size_t index = 0; index < 3; ++index) CHECK((target.device[index] == bytes_of(model.tensors()[index])));

  file[file.size() / 2] ^= 1;
  check_error(ErrorCode::corrupt, "checksum", [&] { transfer(loaded(file).tensors(), target); });
}

TEST_CASE("transfer: host buffers must have the sizes of their tensors") {
  const std::array tensors = {make_tensor("w", {3}, counting(3))};
  std::vector<float> values(3);
  std::array buffers = {std::as_writable_bytes(std::span(values))};
  transfer(tensors, buffers);
  CHECK(values == counting(3));
  buffers[0] = buffers[0].first(4);
  check_error(ErrorCode::invalid_argument, "its own size", [&] { transfer(tensors, buffers); });
}

std::vector<float> filled(float value, std::size_t count = 1 << 20) {
  std::vector<float> values(count, value);
  return values;
}

Tensor copy_of(const std::vector<float>& values, const SnapshotMemory& memory) {
  return snapshot({make_tensor("w", {std::ssize(values)}, values)}, memory).front();
}

TEST_CASE("snapshot: its memory goes to the next only once it has ended") {
  const auto address_of = [](const Tensor& tensor) {
    return tensor.storage->find_mapped(0, 1).value_or(Bytes()).data();
  };
  std::optional<SnapshotMemory> memory(std::in_place);
  Tensor first = copy_of(filled(1), *memory);
  const Tensor second = copy_of(filled(2), *memory);
  CHECK((read_values<float>(first) == filled(1)));
  const std::byte* const freed = address_of(first);
  first = {};
  // Fresh pages could have the same address, but not while these are kept.
  const MemoryBlock other = SnapshotMemory().take(4 << 20);
  CHECK(other.bytes.data() != freed);
  Tensor smaller = copy_of(filled(3, 900'000), *memory);
  CHECK(address_of(smaller) == freed);
  CHECK((read_values<float>(smaller) == filled(3, 900'000)));
  smaller = {};
  const Tensor larger = copy_of(filled(4, 2 << 20), *memory);
  memory.reset();
  CHECK((read_values<float>(second) == filled(2)));
  CHECK((read_values<float>(larger) == filled(4, 2 << 20)));
}

TEST_CASE("snapshot: a forked process sees one that lies in reused memory") {
  const SnapshotMemory memory;
  static_cast<void>(copy_of(filled(1), memory));
  const Tensor again = copy_of(filled(2), memory);
  const Bytes bytes = again.storage->find_mapped(0, sizeof(float)).value_or(Bytes());
  const pid_t child = ::fork();
  if (child == 0) ::_exit(static_cast<int>(load_unaligned<float>(bytes.data())));
  int status = 0;
  REQUIRE(::waitpid(child, &status, 0) == child);
  CHECK(WEXITSTATUS(status) == 2);
}

}  // namespace
}  // namespace tensorctl::testing
