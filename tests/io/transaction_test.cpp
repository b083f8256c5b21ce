#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <set>

#include "core/checked.h"
#include "io/file_set.h"
#include "io/local/write/local_transaction.h"
#include "support/support.h"

namespace tensorctl::testing {
namespace {

/// Fails the Nth call as a full disk would, and writes only a few bytes at a time.
class FaultyFileSystem final : public FileSystem {
 public:
  FaultyFileSystem(int failing_call, bool has_unnamed_files)
      : remaining_(failing_call), has_unnamed_files_(has_unnamed_files) {}

  int create_unnamed(const std::string& folder) override {
    return has_unnamed_files_ ? FileSystem::create_unnamed(folder) : -1;
  }
  int give_name(int descriptor, const std::string& path) override {
    return fails("name") ? -1 : FileSystem::give_name(descriptor, path);
  }
  int create(const std::string& path) override { return fails("create") ? -1 : FileSystem::create(path); }
  int sync(int /*descriptor*/) override { return fails("sync") ? -1 : 0; }
  int sync_folder(const std::string& /*path*/) override { return fails("sync folder") ? -1 : 0; }
  int close(int descriptor) override { return FileSystem::close(descriptor) != 0 || fails("close") ? -1 : 0; }
  ssize_t write(int descriptor, Bytes bytes) override {
    return fails("write") ? -1 : FileSystem::write(descriptor, bytes.first(std::min<std::size_t>(bytes.size(), 2)));
  }
  int rename(const std::string& from, const std::string& to, bool replace) override {
    return fails("rename") ? -1 : FileSystem::rename(from, to, replace);
  }

  std::vector<std::string> calls;

 private:
  bool fails(const char* call) {
    calls.emplace_back(call);
    errno = ENOSPC;
    return remaining_-- == 0;
  }

  int remaining_;
  bool has_unnamed_files_;
};

/// Returns false if it failed.
bool replace_files(const TemporaryFolder& folder, const std::vector<std::string>& names, FileSystem& file_system) {
  for (const std::string& name : names) write_file(folder / name, "old");
  try {
    LocalTransaction transaction({.overwrite = true}, file_system);
    for (const std::string& name : names) transaction.create(folder / name).write(as_bytes("new"));
    transaction.commit();
    return true;
  } catch (const Error& error) {
    CHECK(contains(error.what(), "No space left"));
    return false;
  }
}

TEST_CASE("transaction: whichever call fails, the file is whole and nothing is left beside it") {
  for (const bool has_unnamed_files : {true, false}) {
    for (int call = 0;; ++call) {
      CAPTURE(call);
      const TemporaryFolder folder;
      FaultyFileSystem file_system(call, has_unnamed_files);
      const bool is_done = replace_files(folder, {"a"}, file_system);
      CHECK(read_file(folder / "a") == (file_system.calls.back() == "sync folder" ? "new" : "old"));
      CHECK(folder.names() == std::vector<std::string>{"a"});
      if (!is_done) continue;
      const auto place = [&](const char* name) {
        return std::find(file_system.calls.begin(), file_system.calls.end(), name);
      };
      CHECK((place("sync") < place("rename")));
      CHECK(call >= 6);
      break;
    }
  }
}

TEST_CASE("transaction: a set never opens as a mix, and one whole copy always exists") {
  for (int call = 0;; ++call) {
    CAPTURE(call);
    const TemporaryFolder folder;
    FaultyFileSystem file_system(call, true);
    const bool is_done = replace_files(folder, {"a", "b", "index"}, file_system);
    if (fs::exists(folder / "index")) {
      CHECK(read_file(folder / "a") == read_file(folder / "index"));
      CHECK(read_file(folder / "b") == read_file(folder / "index"));
      CHECK(folder.names().size() == 3);
    } else {
      const std::vector<std::string> names = folder.names();
      CHECK(std::count_if(names.begin(), names.end(),
                          [&](const std::string& name) { return read_file(folder / name) == "new"; }) == 3);
    }
    if (is_done) break;
  }
}

TEST_CASE("transaction: a replaced file keeps its mode, and a new one follows the umask") {
  const TemporaryFolder folder;
  write_file(folder / "old", "old");
  fs::permissions(folder / "old", static_cast<fs::perms>(0604));
  const mode_t previous = ::umask(027);
  LocalTransaction transaction({.overwrite = true});
  transaction.create(folder / "old");
  transaction.create(folder / "new");
  transaction.commit();
  ::umask(previous);
  CHECK(fs::status(folder / "old").permissions() == static_cast<fs::perms>(0604));
  CHECK(fs::status(folder / "new").permissions() == static_cast<fs::perms>(0640));
}

TEST_CASE("transaction: a file that appears meanwhile is not replaced without permission") {
  const TemporaryFolder folder;
  check_error(ErrorCode::exists, "already exists", [&] {
    LocalTransaction transaction({});
    transaction.create(folder / "a").write(as_bytes("ours"));
    write_file(folder / "a", "theirs");
    transaction.commit();
  });
  CHECK(read_file(folder / "a") == "theirs");
  CHECK(folder.names().size() == 1);
}

TEST_CASE("file: one that shrinks while it is open gives an error") {
  const TemporaryFolder folder;
  save(checkpoint_of({make_tensor("w", {5000}, counting(5000))}), folder / "a.tckpt");
  const Checkpoint checkpoint = load(folder / "a.tckpt");
  fs::resize_file(folder / "a.tckpt", 100);
  check_error(ErrorCode::corrupt, "shrank", [&] { (void)bytes_of(checkpoint.at("w")); });
}

TEST_CASE("transaction: reserving more than the disk has takes none of it") {
  const TemporaryFolder folder;
  const std::uintmax_t before = fs::space(folder.path()).available;
  LocalTransaction transaction({});
  transaction.create(folder / "a").reserve(before + (std::uint64_t{8} << 30));
  CHECK(fs::space(folder.path()).available > before / 2);
}

/// Has neither linkat nor the flags of renameat2, as some network file systems and sandboxes.
class PlainFileSystem final : public FileSystem {
 public:
  explicit PlainFileSystem(int error) : error_(error) {}

  int give_name(int /*descriptor*/, const std::string& /*path*/) override { return refuse(); }
  int rename(const std::string& from, const std::string& to, bool replace) override {
    return replace ? FileSystem::rename(from, to, true) : refuse();
  }

 private:
  [[nodiscard]] int refuse() const {
    errno = error_;
    return -1;
  }

  int error_;
};

TEST_CASE("transaction: it does without links and exclusive renames") {
  for (const int error : {EOPNOTSUPP, EPERM, ENOSYS}) {
    CAPTURE(error);
    const TemporaryFolder folder;
    PlainFileSystem file_system(error);
    LocalTransaction transaction({}, file_system);
    for (const char* name : {"a", "index"}) transaction.create(folder / name).write(as_bytes(name));
    transaction.commit();
    CHECK(read_file(folder / "a") == "a");
    CHECK(read_file(folder / "index") == "index");

    check_error(ErrorCode::exists, "already exists", [&] {
      LocalTransaction late({}, file_system);
      late.create(folder / "b").write(as_bytes("ours"));
      write_file(folder / "b", "theirs");
      late.commit();
    });
    CHECK(read_file(folder / "b") == "theirs");
    CHECK(folder.names().size() == 3);
  }
}

/// A signal interrupts every call once.
class InterruptedFileSystem final : public FileSystem {
 public:
  explicit InterruptedFileSystem(bool has_unnamed_files) : has_unnamed_files_(has_unnamed_files) {}

  int create_unnamed(const std::string& folder) override {
    errno = EOPNOTSUPP;
    return !has_unnamed_files_ || interrupts("open") ? -1 : FileSystem::create_unnamed(folder);
  }
  int give_name(int descriptor, const std::string& path) override {
    return interrupts("link") ? -1 : FileSystem::give_name(descriptor, path);
  }
  int create(const std::string& path) override { return interrupts("open") ? -1 : FileSystem::create(path); }
  int sync(int /*descriptor*/) override { return interrupts("sync") ? -1 : 0; }
  int sync_folder(const std::string& /*path*/) override { return interrupts("sync folder") ? -1 : 0; }
  int remove(const std::string& path) override { return interrupts("remove") ? -1 : FileSystem::remove(path); }
  int rename(const std::string& from, const std::string& to, bool replace) override {
    return interrupts("rename") ? -1 : FileSystem::rename(from, to, replace);
  }

  /// The calls that were interrupted and not made again.
  std::set<std::string> pending;

 private:
  bool interrupts(const char* call) {
    errno = EINTR;
    return pending.erase(call) == 0 && pending.insert(call).second;
  }

  bool has_unnamed_files_;
};

TEST_CASE("transaction: an interrupted call is made again") {
  for (const bool has_unnamed_files : {true, false}) {
    const TemporaryFolder folder;
    InterruptedFileSystem file_system(has_unnamed_files);
    CHECK(replace_files(folder, {"a", "index"}, file_system));
    CHECK(read_file(folder / "a") == "new");
    CHECK(read_file(folder / "index") == "new");
    CHECK(folder.names().size() == 2);
    CHECK(file_system.pending.empty());
  }
}

/// Every target is a mount point, as a single file that is handed to a container is.
class MountedFileSystem final : public FileSystem {
 public:
  explicit MountedFileSystem(bool is_full) : is_full_(is_full) {}

  int rename(const std::string& /*from*/, const std::string& /*to*/, bool /*replace*/) override {
    errno = EBUSY;
    return -1;
  }
  int open_existing(const std::string& path) override { return mounted_ = FileSystem::open_existing(path); }
  ssize_t write(int descriptor, Bytes bytes) override {
    errno = ENOSPC;
    return is_full_ && descriptor == mounted_ ? -1 : FileSystem::write(descriptor, bytes);
  }

 private:
  bool is_full_;
  int mounted_ = -1;
};

TEST_CASE("transaction: a mounted file is written in place, and the staged copy outlives a failure") {
  const TemporaryFolder folder;
  const auto replace = [&](bool is_full) {
    write_file(folder / "a", "old and longer");
    MountedFileSystem file_system(is_full);
    LocalTransaction transaction({.overwrite = true}, file_system);
    transaction.create(folder / "a").write(as_bytes("new"));
    transaction.commit();
  };
  replace(false);
  CHECK(read_file(folder / "a") == "new");
  CHECK(folder.names().size() == 1);

  check_error(ErrorCode::io, "the new file is kept as", [&] { replace(true); });
  REQUIRE(folder.names().size() == 2);
  for (const std::string& name : folder.names()) CHECK(read_file(folder / name) == (name == "a" ? "" : "new"));
}

/// As some mounts do, it opens a name in any letter case, gives each spelling an id of its own, and lists only one.
class CaseBlindStore final : public Store {
 public:
  explicit CaseBlindStore(std::vector<std::string> listed) : Store("blind://"), listed_(std::move(listed)) {}

  [[nodiscard]] FileStatus stat(const Key& key, bool /*follows_links*/) const override {
    return {key.empty() ? FileKind::folder : FileKind::file, {1, std::hash<std::string>()(key.string())}};
  }
  [[nodiscard]] StoragePtr open(const Key& /*key*/, const OpenOptions& /*options*/) const override {
    return mapped("");
  }
  void list(const Key& /*folder*/, const Visit& visit) const override {
    for (const std::string& name : listed_) visit(name, FileKind::file);
  }

 private:
  std::vector<std::string> listed_;
};

TEST_CASE("file set: names in two letter cases are one file unless the folder lists both") {
  for (const std::vector<std::string>& listed : {std::vector<std::string>{"Base"}, {"Base", "base"}}) {
    const Location folder(std::make_shared<CaseBlindStore>(listed), {});
    FileSet files;
    files.add(folder / "Base");
    CHECK(files.contains(folder / "base") == (listed.size() == 1));
    CHECK(!files.contains(folder / "case"));
  }
}

}  // namespace
}  // namespace tensorctl::testing
