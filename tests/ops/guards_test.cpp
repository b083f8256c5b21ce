// What needs a storage or a system that misbehaves, and so cannot be tested through the command.
#include <atomic>
#include <cstring>

#include "os/cpu_quota.h"
#include "support/support.h"

namespace tensorctl::testing {
namespace {

/// Zeros. A fickle one has ones from its second read on.
class CountingStorage final : public Storage {
 public:
  CountingStorage(std::uint64_t byte_size, bool is_fickle) : size_(byte_size), is_fickle_(is_fickle) {}

  [[nodiscard]] std::uint64_t size() const override { return size_; }

  mutable std::atomic<std::uint64_t> bytes_read = 0;

 private:
  void do_read(std::uint64_t /*offset*/, MutableBytes into) const override {
    std::memset(into.data(), is_fickle_ && bytes_read != 0 ? 1 : 0, into.size());
    bytes_read += into.size();
  }

  std::uint64_t size_;
  bool is_fickle_;
};

TEST_CASE("convert: a failed check leaves the old output") {
  const TemporaryFolder folder;
  write_file(folder / "out.safetensors", "old");
  const Tensor fickle = make_tensor("w", DType::f32, {4}, std::make_shared<CountingStorage>(16, true));
  check_error(ErrorCode::corrupt, "tensor \"w\": the check failed, so nothing was replaced: 4 values",
              [&] { convert(checkpoint_of({fickle}), folder / "out.safetensors", {.save = {}, .check = true}); });
  CHECK(read_file(folder / "out.safetensors") == "old");
  CHECK(folder.names().size() == 1);
}

TEST_CASE("excerpt: only the corners of a huge tensor are read") {
  const auto storage = std::make_shared<CountingStorage>(std::uint64_t{4} << 40, false);
  const Tensor huge = make_tensor("w", DType::f32, {1 << 20, 1 << 20}, storage);
  CHECK(read_excerpt(huge).values.size() == 36);
  CHECK(storage->bytes_read == 36 * 4);
  check_error(ErrorCode::limit, "take a slice", [&] { (void)read_excerpt(huge, {.summarise = false}); });
}

TEST_CASE("progress: it counts up to the total, and can cancel without leaving an output") {
  const TemporaryFolder folder;
  const Checkpoint checkpoint = checkpoint_of({make_tensor("w", {1 << 20}, counting(1 << 20))});
  std::vector<std::uint64_t> done;
  const ProgressObserver observer(
      [&](const Progress& progress) { done.push_back(progress.done_bytes * 4 / progress.total_bytes); });
  CHECK(statistics_of(checkpoint.at("w")).has_value());
  CHECK(done == std::vector<std::uint64_t>{0, 1, 2, 3, 4});

  const ProgressObserver canceller([](const Progress& progress) {
    if (progress.done_bytes != 0) throw std::runtime_error("stop");
  });
  CHECK_THROWS_WITH(convert(checkpoint, folder / "out", {.shard_bytes = 1000}), "stop");
  CHECK(folder.names().empty());
}

TEST_CASE("threads: the tightest CPU quota of the control groups counts") {
  const TemporaryFolder root;
  const auto put = [&](const std::string& path, std::string_view content) {
    fs::create_directories((root / path).parent_path());
    write_file(root / path, content);
  };
  const auto quota = [&] { return cpu_quota(root.path().string() + "/").value_or(0); };
  put("proc/self/cgroup", "0::/pod/app\n");
  put("sys/fs/cgroup/pod/app/cpu.max", "max 100000\n");
  CHECK(quota() == 0);
  put("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  CHECK(quota() == 3);

  put("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/1\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  CHECK(quota() == 0);
  put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  CHECK(quota() == 1);
}

}  // namespace
}  // namespace tensorctl::testing
