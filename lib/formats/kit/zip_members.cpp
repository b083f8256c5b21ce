// Opens each member once, and accounts for the others.
#include "formats/kit/zip_members.h"

#include <algorithm>

#include "containers/unread_bytes.h"
#include "core/fail.h"

namespace tensorctl {

bool has_zip_member(const Input& input, bool (*is_wanted)(std::string_view name)) {
  const std::string_view first = zip::first_member_name(input.head);
  if (!zip::starts_as_zip(input.head) || first.ends_with("/data.pkl") || first.ends_with(".npy")) return false;
  const zip::Archive archive(input.file, input.label, input.options);
  return std::any_of(archive.members().begin(), archive.members().end(),
                     [&](const zip::Member& member) { return is_wanted(member.name); });
}

ZipMembers::ZipMembers(const Input& input)
    : input_(input), archive_(std::make_shared<zip::Archive>(input.file, input.label, input.options)) {
  for (const zip::Member& member : archive_->members()) {
    if (!members_.emplace(member.name, Entry{&member}).second)
      fail(ErrorCode::corrupt, "the archive holds {} twice", quote(member.name));
  }
}

std::vector<std::string> ZipMembers::names() const {
  std::vector<std::string> names;
  for (const auto& [name, entry] : members_) names.push_back(name);
  return names;
}

StoragePtr ZipMembers::open(std::string_view name) {
  const auto found = members_.find(name);
  if (found == members_.end()) fail(ErrorCode::corrupt, "{} is missing from the archive", quote(name));
  if (!found->second.opened) found->second.opened = archive_->open(*found->second.member);
  return found->second.opened;
}

void ZipMembers::describe(const std::function<bool(std::string_view name)>& holds_no_weights, Origin& origin) const {
  origin.unread.insert(origin.unread.end(), archive_->unread().begin(), archive_->unread().end());
  UnreadGroup others;
  for (const auto& [name, entry] : members_) {
    if (!entry.opened && entry.member->byte_size != 0 && !holds_no_weights(name))
      others.add(name, entry.member->byte_size);
  }
  others.report(input_.label, "member", "of the archive beside the model", origin.unread);
  SourceFile file = input_.source_file(archive_->has_checksums());
  file.check_remainder = [archive = archive_, members = std::make_shared<const decltype(members_)>(members_)] {
    for (const auto& [name, entry] : *members)
      (entry.opened ? entry.opened : archive->open(*entry.member))->confirm_reads();
  };
  origin.files.insert(origin.files.begin(), std::move(file));
}

}  // namespace tensorctl
