// File systems that fail, and that lose what was not synced.
#pragma once

#include <cerrno>
#include <map>
#include <set>

#include "core/checked.h"
#include "io/local/write/file_system.h"
#include "support/support.h"

namespace tensorctl::testing {

using Files = std::map<std::string, std::string>;

inline Files files_in(const TemporaryFolder& folder) {
  Files files;
  for (const std::string& name : folder.names()) files[name] = read_file(folder / name);
  return files;
}

inline void lay_out(const Files& files, const TemporaryFolder& folder) {
  for (const auto& [name, bytes] : files) write_file(folder / name, bytes);
}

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

}  // namespace tensorctl::testing
