// What code above io/ can tell a store that is far away. None of it changes anything for a local file.
#pragma once

#include <cerrno>
#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "io/location.h"
#include "tensorctl/error.h"

namespace tensorctl {

[[nodiscard]] bool is_remote(const Location& place);

/// The Error::error_number() of a server that could not be reached, or went on failing.
inline constexpr int network_error_number = ECONNABORTED;

/// Such an error says nothing about the file, so it must not be taken for damage or absence.
[[nodiscard]] inline bool is_network_error(const Error& error) { return error.error_number() == network_error_number; }

/// A remote store remembers what it was told. This asks again.
[[nodiscard]] FileStatus fresh_stat(const Location& place);

/// Calls `work` for each index below `count`: on many threads if `place` is remote, else in order.
/// Rethrows the exception of the lowest index that failed.
void for_each_at_once(const Location& place, std::size_t count, const std::function<void(std::size_t)>& work);

/// The ends of more files would push those of the first out of the cache.
inline constexpr std::size_t most_opened_ahead = 192;

/// Fetches both ends of those files that are remote, all at once. While the result lives, opening them finds those
/// bytes. A file that fails is left for whoever opens it to report.
[[nodiscard]] std::vector<StoragePtr> open_ahead(std::span<const Location> files);

/// The same for some names in a folder. They need not be trusted.
[[nodiscard]] std::vector<StoragePtr> open_ahead(const Location& folder, std::span<const std::string> names);

/// While one lives, what is read will be read again, so remote files keep it, in a temporary file if need be.
class FirstLook {
 public:
  FirstLook();
  FirstLook(const FirstLook&) = delete;
  FirstLook& operator=(const FirstLook&) = delete;
  ~FirstLook();

  [[nodiscard]] static bool is_under_way();
};

/// While one lives, SourceFile::check_remainder will follow the reads, so remote files hash their bytes as they pass.
class WholeFileCheck {
 public:
  WholeFileCheck();
  WholeFileCheck(const WholeFileCheck&) = delete;
  WholeFileCheck& operator=(const WholeFileCheck&) = delete;
  ~WholeFileCheck();

  [[nodiscard]] static bool is_under_way();
};

}  // namespace tensorctl
