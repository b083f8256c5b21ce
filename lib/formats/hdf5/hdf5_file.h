// An HDF5 file as its structures see it: addresses that count from the superblock, and blocks with marks and checksums.
#pragma once

#include <optional>
#include <string>

#include "formats/kit/arrays/paged_file.h"
#include "formats/kit/input.h"

namespace tensorctl::hdf5 {

inline constexpr std::string_view signature = "\x89HDF\r\n\x1a\n";

using Address = std::uint64_t;
inline constexpr Address no_address = UINT64_MAX;
inline constexpr std::uint64_t address_bytes = 8;
inline constexpr std::uint64_t checksum_bytes = 4;

/// Its offset: 0, 512, 1024, 2048 and so on.
[[nodiscard]] std::optional<std::uint64_t> find_superblock(const Storage& file);

/// Reads the little-endian fields of a structure in order. It borrows the bytes, and throws Error (corrupt) past them.
class Fields {
 public:
  explicit Fields(std::string_view bytes) : rest_(bytes) {}
  explicit Fields(std::string&&) = delete;

  [[nodiscard]] std::string_view rest() const { return rest_; }
  std::string_view take(std::uint64_t byte_size);
  Fields& skip(std::uint64_t byte_size) {
    take(byte_size);
    return *this;
  }
  /// Of up to 8 bytes.
  std::uint64_t number(std::uint64_t width);
  std::uint8_t byte() { return static_cast<std::uint8_t>(number(1)); }
  Address address() { return number(address_bytes); }
  /// Up to a NUL, which is passed.
  std::string_view name();

 private:
  std::string_view rest_;
};

/// How many bytes a field needs to hold numbers up to `largest`.
[[nodiscard]] std::uint64_t width_for(std::uint64_t largest);

[[noreturn]] void fail_damaged(std::string_view what);

/// All of it throws Error: corrupt, limit.
class File {
 public:
  /// Reads the superblock. Also throws Error: unsupported.
  explicit File(const Input& input);

  [[nodiscard]] Address root() const { return root_; }
  /// Where the superblock says that the file ends, from the start of the file.
  [[nodiscard]] std::uint64_t end() const { return end_; }
  [[nodiscard]] bool was_left_open() const { return was_left_open_; }
  [[nodiscard]] const Input& input() const { return input_; }
  [[nodiscard]] const Limits& limits() const { return input_.options.limits; }
  /// What addresses count in.
  [[nodiscard]] const StoragePtr& bytes() const { return bytes_; }

  [[nodiscard]] std::string read(Address address, std::uint64_t byte_size);
  /// A structure that starts with `mark`.
  [[nodiscard]] std::string read_marked(Address address, std::uint64_t byte_size, std::string_view mark);
  /// One that is also followed by a checksum, which `byte_size` does not count. `mark` may be empty.
  [[nodiscard]] std::string read_checked(Address address, std::uint64_t byte_size, std::string_view mark);
  void require_checksum(std::string_view covered, std::uint64_t stored, std::string_view what) const;
  [[nodiscard]] StoragePtr range(Address address, std::uint64_t byte_size);
  void charge(std::uint64_t bytes) { pages_.charge(bytes); }

 private:
  const Input& input_;
  std::uint64_t base_;
  StoragePtr bytes_;
  PagedFile pages_;
  Address root_ = no_address;
  std::uint64_t end_ = 0;
  bool was_left_open_ = false;
};

}  // namespace tensorctl::hdf5
