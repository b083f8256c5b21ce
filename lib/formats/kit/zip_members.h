// For the formats that are a zip archive with members of certain names.
#pragma once

#include <functional>
#include <map>

#include "containers/zip/zip_reader.h"
#include "formats/kit/input.h"

namespace tensorctl {

/// For a probe. It reads no directory of an archive that starts as torch.save or NumPy writes one.
[[nodiscard]] bool has_zip_member(const Input& input, bool (*is_wanted)(std::string_view name));

/// The members by name, which remembers those that were opened.
class ZipMembers {
 public:
  /// Throws Error: corrupt, unsupported, limit.
  explicit ZipMembers(const Input& input);

  /// Sorted.
  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] bool has(std::string_view name) const { return members_.contains(name); }
  /// The same storage each time. Throws Error (corrupt) if there is no such member.
  [[nodiscard]] StoragePtr open(std::string_view name);

  /// Adds the file, whose check covers the CRCs of all members. Those that were not opened are unread, unless they
  /// are known to hold no weights.
  void describe(const std::function<bool(std::string_view name)>& holds_no_weights, Origin& origin) const;

 private:
  struct Entry {
    const zip::Member* member;
    StoragePtr opened{};
  };

  const Input& input_;
  std::shared_ptr<const zip::Archive> archive_;
  std::map<std::string, Entry, std::less<>> members_;
};

}  // namespace tensorctl
