// Replaces an old checkpoint with a new one in every format, while each call fails in turn or the power goes.
#include <cerrno>
#include <map>
#include <set>

#include "core/checked.h"
#include "ops/convert_through.h"
#include "support/fixtures.h"

namespace tensorctl::testing {
namespace {

using Files = std::map<std::string, std::string>;

struct Scenario {
  std::string output;
  /// A fixture to take the structure from.
  std::string model{};
  std::optional<std::uint64_t> old_shard_bytes{};
  std::optional<std::uint64_t> shard_bytes{};
  bool is_set = false;
  bool is_incremental = false;
};

std::vector<Scenario> scenarios() {
  return {{"m.tckpt"},
          {.output = "m.tckpt", .is_incremental = true},
          {"m.safetensors"},
          {"m.pt"},
          {"m.npz"},
          {"m.npy"},
          {"m.gguf"},
          {"m.onnx", "onnx/typed_fields.onnx"},
          {"m.bigdl", "bigdl/sequential.bigdl"},
          {.output = "m.onnx", .model = "onnx/external.onnx", .is_set = true},
          {.output = "m.index", .is_set = true},
          {.output = "", .old_shard_bytes = 1500, .shard_bytes = 1500, .is_set = true},
          {.output = "", .shard_bytes = 1500, .is_set = true},
          {.output = "", .old_shard_bytes = 1500},
          {.output = "m.gguf", .old_shard_bytes = 1500, .shard_bytes = 1500, .is_set = true}};
}

/// Every version has the same structure and sizes, so that a mix of two would open.
Checkpoint version_of(const Scenario& scenario, float version) {
  Checkpoint checkpoint =
      scenario.model.empty() ? checkpoint_of({make_tensor("a", {300}, counting(300))}) : load(fixture(scenario.model));
  if (scenario.model.empty() && scenario.output != "m.npy") checkpoint.add(make_tensor("b", {300}, counting(300)));
  // Ties are kept, since they are what gives a small ONNX model its data file.
  std::map<StoragePtr, StoragePtr> successors;
  std::uint64_t seed = 0;
  for (Tensor& tensor : checkpoint.take_tensors()) {
    if (tensor.dtype == DType::f32 && tensor.storage) {
      std::vector<float> values = random_weights(tensor.storage->size() / sizeof(float), ++seed);
      values.at(tensor.byte_offset / sizeof(float)) = version;
      tensor.storage = successors.try_emplace(tensor.storage, make_storage(std::move(values))).first->second;
    }
    checkpoint.add(std::move(tensor));
  }
  return checkpoint;
}

Files files_in(const TemporaryFolder& folder) {
  Files files;
  for (const std::string& name : folder.names()) files[name] = read_file(folder / name);
  return files;
}

void lay_out(const Files& files, const TemporaryFolder& folder) {
  for (const auto& [name, bytes] : files) write_file(folder / name, bytes);
}

/// A replacement, with what lies on disk before it and after it.
class Replacement {
 public:
  explicit Replacement(Scenario scenario) : scenario_(std::move(scenario)), next_(version_of(scenario_, 2)) {
    const TemporaryFolder folder;
    if (scenario_.is_incremental) write_as(version_of(scenario_, 0), folder / "base.tckpt");
    write_as(version_of(scenario_, 1), folder / scenario_.output, options(folder, scenario_.old_shard_bytes));
    before = files_in(folder);
    old_values_ = values_in(folder).value();
    const ConvertReport report = write_as(next_, folder / scenario_.output, options(folder, scenario_.shard_bytes));
    after = files_in(folder);
    new_values_ = values_in(folder).value();
    REQUIRE((old_values_ != new_values_));
    REQUIRE(report.base.empty() != scenario_.is_incremental);
    REQUIRE((after.size() > 1) == (scenario_.is_set || scenario_.is_incremental));
  }

  void run(FileSystem& file_system, const TemporaryFolder& folder) const {
    convert_through(file_system, next_, folder / scenario_.output, options(folder, scenario_.shard_bytes));
  }

  /// Holds the folder to the promise. Returns whether the new checkpoint is the one that opens.
  [[nodiscard]] bool judge(const TemporaryFolder& folder) const {
    const std::optional<std::string> values = values_in(folder);
    if (values) {
      CHECK((*values == old_values_ || *values == new_values_));
      return *values == new_values_;
    }
    CHECK_MESSAGE(scenario_.is_set, "a single file must always open");
    std::set<std::string> present;
    for (const auto& [name, bytes] : files_in(folder)) present.insert(bytes);
    for (const auto& file : after)
      CHECK_MESSAGE(present.contains(file.second), "the staged part is lost: ", file.first);
    return false;
  }

  Files before;
  Files after;

 private:
  [[nodiscard]] ConvertOptions options(const TemporaryFolder& folder, std::optional<std::uint64_t> shard_bytes) const {
    return {.save = {.base = scenario_.is_incremental ? folder / "base.tckpt" : "", .threads = 1},
            .shard_bytes = shard_bytes};
  }

  /// Empty where it refuses to open. One that opens must read.
  [[nodiscard]] std::optional<std::string> values_in(const TemporaryFolder& folder) const {
    Checkpoint checkpoint;
    try {
      checkpoint = load(
          folder / (scenario_.output == "m.gguf" && scenario_.is_set ? "m-00001-of-00002.gguf" : scenario_.output));
    } catch (const Error&) {
      return std::nullopt;
    }
    std::string values;
    for (const Tensor& tensor : checkpoint.tensors()) values += bytes_of(tensor);
    return values;
  }

  Scenario scenario_;
  Checkpoint next_;
  std::string old_values_;
  std::string new_values_;
};

/// Fails the Nth call. Its writes are short, and some are interrupted.
class FailingDisk final : public FileSystem {
 public:
  FailingDisk(int failing_call, int error, bool has_unnamed_files)
      : remaining_(failing_call), error_(error), has_unnamed_files_(has_unnamed_files) {}

  [[nodiscard]] bool has_failed() const { return remaining_ < 0; }

  int create_unnamed(const std::string& folder) override {
    return has_unnamed_files_ ? FileSystem::create_unnamed(folder) : -1;
  }
  int give_name(int file, const std::string& path) override { return fails() ? -1 : FileSystem::give_name(file, path); }
  int create(const std::string& path) override { return fails() ? -1 : FileSystem::create(path); }
  int sync(int /*descriptor*/) override { return fails() ? -1 : 0; }
  int sync_folder(const std::string& /*path*/) override { return fails() ? -1 : 0; }
  int close(int file) override { return FileSystem::close(file) != 0 || fails() ? -1 : 0; }
  int remove(const std::string& path) override { return fails() ? -1 : FileSystem::remove(path); }
  int rename(const std::string& from, const std::string& to, bool replace) override {
    return fails() ? -1 : FileSystem::rename(from, to, replace);
  }
  ssize_t write(int file, Bytes bytes) override {
    errno = EINTR;
    if (++writes_ % 3 == 0 || fails()) return -1;
    return FileSystem::write(file, bytes.first(bytes.size() > 600 ? bytes.size() * 2 / 3 : bytes.size()));
  }

 private:
  bool fails() {
    errno = error_;
    return remaining_-- == 0;
  }

  int remaining_;
  int error_;
  bool has_unnamed_files_;
  int writes_ = 0;
};

/// Works out every state that a power cut could leave after each call. Bytes that were not synced are gone, and of the
/// changes to the folder since it was synced, any subset may have reached the disk.
class VolatileDisk final : public FileSystem {
 public:
  explicit VolatileDisk(const Files& files) {
    for (const auto& [name, bytes] : files) durable_[name] = std::make_shared<Inode>(Inode{bytes, bytes});
    current_ = durable_;
  }

  int create_unnamed(const std::string& folder) override {
    const int file = FileSystem::create_unnamed(folder);
    open_[file] = std::make_shared<Inode>();
    return file;
  }
  int create(const std::string& path) override {
    const int file = FileSystem::create(path);
    change({"", name_of(path), open_[file] = std::make_shared<Inode>()});
    return file;
  }
  int give_name(int file, const std::string& path) override {
    change({"", name_of(path), open_.at(file)});
    return FileSystem::give_name(file, path);
  }
  ssize_t write(int file, Bytes bytes) override {
    open_.at(file)->written += as_text(bytes);
    return FileSystem::write(file, bytes);
  }
  int sync(int file) override {
    open_.at(file)->synced = open_.at(file)->written;
    return 0;
  }
  int sync_folder(const std::string& /*path*/) override {
    durable_ = current_;
    pending_.clear();
    return 0;
  }
  int rename(const std::string& from, const std::string& to, bool replace) override {
    change({name_of(from), name_of(to), current_.at(name_of(from))});
    return FileSystem::rename(from, to, replace);
  }
  int remove(const std::string& path) override {
    if (current_.contains(name_of(path))) change({name_of(path), "", nullptr});
    return FileSystem::remove(path);
  }

  [[nodiscard]] std::set<Files> states_after_a_cut_now() const {
    std::set<Files> states;
    for (unsigned subset = 0; subset < 1U << pending_.size(); ++subset) {
      Names names = durable_;
      for (std::size_t index = 0; index < pending_.size(); ++index) {
        if ((subset >> index & 1U) != 0) apply(pending_[index], names);
      }
      Files files;
      for (const auto& [name, inode] : names) files[name] = inode->synced;
      states.insert(std::move(files));
    }
    return states;
  }

  std::set<Files> all_states;

 private:
  struct Inode {
    std::string written;
    std::string synced;
  };
  using Names = std::map<std::string, std::shared_ptr<Inode>>;
  struct Change {
    std::string removed;
    std::string added;
    std::shared_ptr<Inode> inode;
  };

  static std::string name_of(const fs::path& path) { return path.filename(); }

  static void apply(const Change& step, Names& names) {
    names.erase(step.removed);
    if (step.inode) names[step.added] = step.inode;
  }

  void change(Change step) {
    apply(step, current_);
    pending_.push_back(std::move(step));
    all_states.merge(states_after_a_cut_now());
  }

  Names durable_;
  Names current_;
  std::vector<Change> pending_;
  std::map<int, std::shared_ptr<Inode>> open_;
};

TEST_CASE("faults: the scenarios cover every format that is written") {
  std::set<std::string> formats;
  for (const Scenario& scenario : scenarios()) {
    const TemporaryFolder folder;
    formats.insert(write_as(version_of(scenario, 1), folder / scenario.output).output_format);
  }
  for (const std::string_view format : output_formats()) CHECK_MESSAGE(formats.contains(std::string(format)), format);
}

TEST_CASE("faults: whichever call fails, the old checkpoint or the new one is whole") {
  for (const Scenario& scenario : scenarios()) {
    INFO("output ", scenario.output, ", shards ", scenario.old_shard_bytes.value_or(0), " to ",
         scenario.shard_bytes.value_or(0));
    const Replacement replacement(scenario);
    for (const int error : {ENOSPC, EIO}) {
      for (int call = 0;; ++call) {
        CAPTURE(call);
        const TemporaryFolder folder;
        lay_out(replacement.before, folder);
        FailingDisk disk(call, error, error == ENOSPC);
        try {
          replacement.run(disk, folder);
          CHECK_MESSAGE(!disk.has_failed(), "a failure was not reported");
          CHECK((files_in(folder) == replacement.after));
          CHECK(call >= 5);
          break;
        } catch (const Error& thrown) {
          REQUIRE_MESSAGE(contains(thrown.what(), std::generic_category().message(error)), std::string(thrown.what()));
        }
        const bool is_new = replacement.judge(folder);
        if (!is_new && !scenario.is_set) CHECK((files_in(folder) == replacement.before));

        // The next save clears up whatever had to be kept.
        FailingDisk sound(INT32_MAX, 0, true);
        replacement.run(sound, folder);
        CHECK((files_in(folder) == replacement.after));
      }
    }
  }
}

TEST_CASE("faults: whenever the power goes, the old checkpoint or the new one is whole") {
  for (const Scenario& scenario : scenarios()) {
    INFO("output ", scenario.output, ", shards ", scenario.old_shard_bytes.value_or(0), " to ",
         scenario.shard_bytes.value_or(0));
    const Replacement replacement(scenario);
    const TemporaryFolder live;
    lay_out(replacement.before, live);
    VolatileDisk disk(replacement.before);
    replacement.run(disk, live);
    CHECK((disk.states_after_a_cut_now() == std::set{replacement.after}));
    std::set<bool> outcomes;
    for (const Files& state : disk.all_states) {
      std::string names;
      for (const auto& file : state) names += file.first + " ";
      CAPTURE(names);
      const TemporaryFolder folder;
      lay_out(state, folder);
      outcomes.insert(replacement.judge(folder));
    }
    CHECK(outcomes.size() == 2);
  }
}

}  // namespace
}  // namespace tensorctl::testing
