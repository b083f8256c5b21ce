// Takes the locks, and names and recognises temporary files.
#include "io/local/write/folder_claim.h"

#include <fcntl.h>
#include <sys/stat.h>
#ifdef __linux__
#include <sys/vfs.h>
#endif

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <optional>
#include <random>
#include <set>
#include <thread>

#include "core/format.h"
#include "io/local/write/file_system.h"
#include "io/transaction.h"
#include "tensorctl/text.h"

namespace tensorctl {
namespace {

constexpr std::uint64_t turn_byte = std::uint64_t{1} << 32;
constexpr std::uint64_t sole_writer_byte = turn_byte + 1;
constexpr std::size_t token_digits = 8;
// So that a name stays within the file system's limit.
constexpr std::size_t longest_stem = 200;
// So that saving into a huge folder does not get slower with each file.
constexpr std::size_t most_other_entries = 4096;
constexpr std::chrono::hours age_of_the_dead{24};

#ifdef F_OFD_SETLK
// A folder opens for reading only, so every lock is a read lock, and asking about a write lock reveals the others.
struct flock lock_on(std::uint64_t byte, short type) {
  struct flock lock {};
  lock.l_type = type;
  lock.l_start = static_cast<off_t>(byte);
  lock.l_len = 1;
  return lock;
}

void set_lock(const Descriptor& folder, std::uint64_t byte, bool is_held) {
  struct flock lock = lock_on(byte, is_held ? F_RDLCK : F_UNLCK);
  ::fcntl(folder.get(), F_OFD_SETLK, &lock);
}

/// Empty where the system cannot tell.
std::optional<bool> is_locked_by_another(const Descriptor& folder, std::uint64_t byte) {
  struct flock lock = lock_on(byte, F_WRLCK);
  if (::fcntl(folder.get(), F_OFD_GETLK, &lock) != 0) return std::nullopt;
  return lock.l_type != F_UNLCK;
}
#else
void set_lock(const Descriptor& /*folder*/, std::uint64_t /*byte*/, bool /*is_held*/) {}
std::optional<bool> is_locked_by_another(const Descriptor& /*folder*/, std::uint64_t /*byte*/) { return std::nullopt; }
#endif

/// Locks on a network folder do not reach other machines.
bool is_local([[maybe_unused]] const Descriptor& folder) {
#ifdef __linux__
  // ext4, XFS, Btrfs, tmpfs, overlayfs, ZFS and F2FS.
  constexpr std::array<std::uint32_t, 7> kinds = {0xEF53,     0x58465342, 0x9123683E, 0x01021994,
                                                  0x794C7630, 0x2FC12FC1, 0xF2F52010};
  struct statfs status {};
  return ::fstatfs(folder.get(), &status) == 0 &&
         std::find(kinds.begin(), kinds.end(), static_cast<std::uint32_t>(status.f_type)) != kinds.end();
#else
  return false;
#endif
}

bool is_long_untouched(const std::filesystem::path& path) {
  std::error_code error;
  const auto written = std::filesystem::last_write_time(path, error);
  return !error && std::filesystem::file_time_type::clock::now() - written > age_of_the_dead;
}

/// "model-00001-of-00002.safetensors" and "model.safetensors.index.json" both give "model.safetensors".
std::string family_of(std::string name) {
  constexpr std::string_view digits = "0123456789";
  constexpr std::string_view index_ending = ".index.json";
  if (name.ends_with(index_ending)) name.resize(name.size() - index_ending.size());
  const std::size_t middle = name.rfind("-of-");
  if (middle == std::string::npos || middle == 0) return name;
  const std::size_t begin = name.find_last_not_of(digits, middle - 1);
  if (begin == std::string::npos || begin == middle - 1 || name[begin] != '-') return name;
  return name.erase(begin, name.find_first_not_of(digits, middle + 4) - begin);
}

struct TemporaryName {
  std::string stem;
  std::uint32_t token = 0;
};

std::optional<TemporaryName> parse_temporary_name(std::string_view name) {
  if (!name.starts_with('.') || !name.ends_with(temporary_ending)) return std::nullopt;
  name.remove_suffix(temporary_ending.size());
  const std::size_t dot = name.rfind('.');
  if (dot == 0 || dot == std::string_view::npos || name.size() - dot <= token_digits) return std::nullopt;
  TemporaryName parsed{std::string(name.substr(1, dot - 1))};
  const char* token = name.data() + dot + 1;
  if (std::from_chars(token, token + token_digits, parsed.token, 16).ptr != token + token_digits) return std::nullopt;
  return parsed;
}

}  // namespace

FolderClaim::FolderClaim(std::filesystem::path folder)
    : folder_(std::move(folder)),
      descriptor_(uninterrupted([&] { return ::open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC); })),
      token_(std::random_device()()) {
  set_lock(descriptor_, token_, true);
}

FolderClaim::~FolderClaim() {
  // Closing would not do, since a child that was forked meanwhile has the descriptor too.
  set_lock(descriptor_, turn_byte, false);
  set_lock(descriptor_, sole_writer_byte, false);
  set_lock(descriptor_, token_, false);
}

std::string FolderClaim::temporary_for(const std::filesystem::path& target) {
  const std::string stem = target.filename().string().substr(0, longest_stem);
  return (target.parent_path() / text(".{}.{:08x}{:x}{}", stem, token_, names_given_++, temporary_ending)).string();
}

void FolderClaim::take_turn() {
  // Each writer shows itself and then looks, so at most one sees nobody. The others step back for a random time.
  for (std::minstd_rand random(token_);;) {
    set_lock(descriptor_, turn_byte, true);
    if (!is_locked_by_another(descriptor_, turn_byte).value_or(false)) return;
    set_lock(descriptor_, turn_byte, false);
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 10'000));
  }
}

bool FolderClaim::become_sole_writer() {
  set_lock(descriptor_, sole_writer_byte, true);
  if (!is_locked_by_another(descriptor_, sole_writer_byte).value_or(false)) return true;
  set_lock(descriptor_, sole_writer_byte, false);
  return false;
}

std::vector<std::filesystem::path> FolderClaim::find_leftovers(std::span<const std::string> names) const {
  std::set<std::string> families;
  for (const std::string& name : names) families.insert(family_of(name.substr(0, longest_stem)));
  std::vector<std::filesystem::path> leftovers;
  std::error_code error;
  std::size_t others = 0;
  for (std::filesystem::directory_iterator entry(folder_, error), end;
       !error && entry != end && others < most_other_entries + names.size(); entry.increment(error)) {
    const std::optional<TemporaryName> name = parse_temporary_name(entry->path().filename().native());
    if (!name || name->token == token_ || !families.contains(family_of(name->stem))) {
      ++others;
      continue;
    }
    const std::optional<bool> is_alive = is_locked_by_another(descriptor_, name->token);
    if (is_alive.value_or(false)) continue;
    if ((is_alive.has_value() && is_local(descriptor_)) || is_long_untouched(entry->path()))
      leftovers.push_back(entry->path());
  }
  return leftovers;
}

std::string advice_on_temporary_files(const std::filesystem::path& path) {
  std::error_code code;
  const bool is_whole_folder = std::filesystem::is_directory(path, code);
  const std::string family = family_of(path.filename().string().substr(0, longest_stem));
  std::set<std::string> hidden;
  std::size_t seen = 0;
  for (std::filesystem::directory_iterator entry(is_whole_folder ? path : folder_of(path), code), end;
       !code && entry != end && seen++ < most_other_entries; entry.increment(code)) {
    const std::optional<TemporaryName> name = parse_temporary_name(entry->path().filename().native());
    if (name && (is_whole_folder || family_of(name->stem) == family)) hidden.insert(entry->path().filename());
  }
  if (hidden.empty()) return {};
  return text(
      "a save was interrupted or is still running, and has {} here, such as {}. If its index is among them, rename "
      "each .NAME.NUMBER{} to NAME, the index last; or save again",
      count_text(hidden.size(), "hidden file"), quote(*hidden.begin()), temporary_ending);
}

}  // namespace tensorctl
