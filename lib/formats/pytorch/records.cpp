// Lists and opens the records of an archive, or of a folder.
#include "formats/pytorch/records.h"

#include "containers/zip/zip_reader.h"
#include "io/folder_files.h"

namespace tensorctl::pytorch {
namespace {

class ZippedRecords final : public Records {
 public:
  explicit ZippedRecords(const Input& input)
      : input_(input),
        archive_(std::make_shared<zip::Archive>(input.file, input.label, input.options)),
        opened_(archive_->members().size()) {}

  [[nodiscard]] std::size_t count() const override { return archive_->members().size(); }

  [[nodiscard]] Record at(std::size_t index) const override {
    const zip::Member& member = archive_->members()[index];
    return {member.name, member.byte_size, archive_->has_checksums() ? std::optional(member.crc) : std::nullopt};
  }

  [[nodiscard]] StoragePtr open(std::size_t index) override {
    return opened_[index] = archive_->open(archive_->members()[index]);
  }

  [[nodiscard]] SourceFile finish(Origin& origin) override {
    origin.unread.insert(origin.unread.end(), archive_->unread().begin(), archive_->unread().end());
    SourceFile file = input_.source_file(archive_->has_checksums());
    // Checks the CRCs of all members. Those that were read already cost nothing.
    file.check_remainder = [archive = archive_,
                            opened = std::make_shared<const std::vector<StoragePtr>>(std::move(opened_))] {
      for (std::size_t index = 0; index < opened->size(); ++index)
        ((*opened)[index] ? (*opened)[index] : archive->open(archive->members()[index]))->confirm_reads();
    };
    return file;
  }

 private:
  const Input& input_;
  std::shared_ptr<const zip::Archive> archive_;
  std::vector<StoragePtr> opened_;
};

class UnzippedRecords final : public Records {
 public:
  explicit UnzippedRecords(const Input& input)
      : input_(input), folder_(input.place.folder()), files_(list_files_below(folder_)) {}

  [[nodiscard]] std::size_t count() const override { return files_.size(); }
  [[nodiscard]] Record at(std::size_t index) const override { return {files_[index].name, files_[index].byte_size}; }

  [[nodiscard]] StoragePtr open(std::size_t index) override {
    if (files_[index].name == main_pickle) return input_.file;
    const Location file = folder_ / files_[index].name;
    StoragePtr bytes = file.open(open_options(input_.options));
    opened_.push_back({.path = file.label(), .byte_size = bytes->size(), .store = file.store()});
    return bytes;
  }

  [[nodiscard]] SourceFile finish(Origin& origin) override {
    origin.files.insert(origin.files.end(), opened_.begin(), opened_.end());
    return input_.source_file(false);
  }

 private:
  const Input& input_;
  Location folder_;
  std::vector<FolderFile> files_;
  std::vector<SourceFile> opened_;
};

/// Other programs also write a data.pkl, and only torch puts a version record beside it.
bool is_unzipped_folder(const Location& folder) {
  const auto has = [&](std::string_view name) { return (folder / name).is_file(); };
  return has(main_pickle) && (has("version") || has(".data/version"));
}

}  // namespace

std::unique_ptr<Records> zipped_records(const Input& input) { return std::make_unique<ZippedRecords>(input); }

std::optional<Location> find_unzipped_pickle(const Folder& folder) {
  if (folder.has(main_pickle) && is_unzipped_folder(folder.place)) return folder.place / main_pickle;
  if (folder.names.size() != 1) return std::nullopt;
  const Location only = folder.place / folder.names.front();
  return is_unzipped_folder(only) ? std::optional(only / main_pickle) : std::nullopt;
}

bool is_unzipped_pickle(const Input& input) {
  return input.place.name() == main_pickle && is_unzipped_folder(input.place.folder());
}

std::unique_ptr<Records> unzipped_records(const Input& input) { return std::make_unique<UnzippedRecords>(input); }

}  // namespace tensorctl::pytorch
