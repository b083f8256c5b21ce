// The members of a zip archive, as lazy storages.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tensorctl/checkpoint.h"
#include "tensorctl/load_options.h"

namespace tensorctl::zip {

struct Member {
  std::string name;
  std::uint16_t flags = 0;
  std::uint16_t method = 0;
  std::uint32_t crc = 0;
  std::uint64_t byte_size = 0;
  std::uint64_t packed_bytes = 0;
  /// From its local header to the next one, or to the directory.
  ByteRange place;
};

[[nodiscard]] bool starts_as_zip(std::string_view head);
/// Empty if the head is too short to hold it.
[[nodiscard]] std::string_view first_member_name(std::string_view head);

/// The directory of a zip file. Folders, and the metadata that macOS adds, are left out.
class Archive {
 public:
  /// Throws Error: corrupt, unsupported, limit.
  Archive(StoragePtr file, std::string label, const LoadOptions& options);

  /// In the order of the file.
  [[nodiscard]] const std::vector<Member>& members() const { return members_; }
  /// False where the writer left every CRC at 0.
  [[nodiscard]] bool has_checksums() const { return has_checksums_; }

  /// What the file holds outside its members, such as a second archive.
  [[nodiscard]] const std::vector<Unread>& unread() const { return unread_; }

  /// The member's content, checked against its CRC as it is read. This call reads nothing.
  [[nodiscard]] StoragePtr open(const Member& member) const;

 private:
  StoragePtr file_;
  std::string label_;
  bool verify_;
  std::vector<Member> members_;
  std::vector<Unread> unread_;
  bool has_checksums_ = false;
};

}  // namespace tensorctl::zip
