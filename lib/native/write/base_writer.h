// The base of an incremental file that is being written.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "native/read/base_finder.h"
#include "native/write/chunk_encoder.h"
#include "native/write/pinned_base.h"
#include "pipeline/scan.h"
#include "tensorctl/storage_manager.h"

namespace tensorctl::native {

/// Lines what is being saved up with a base, and decides whether that pays.
class BaseWriter {
 public:
  /// Does nothing for an empty `base`, which is as the user gave it. Throws Error: invalid_argument, and what opening
  /// the base throws.
  BaseWriter(const std::filesystem::path& base, const Location& output, const Opener& opener);

  /// Appends the parts of the base that correspond to a storage, which is at the end of its stream so far.
  void find_ranges(const StoragePlan& plan, const PlannedStorage& storage, const StorageRecord& record,
                   std::vector<BaseRange>& ranges) const;

  /// Gives the items their reference as a second input, if that saves a tenth or more of their compressed size.
  bool attach(std::span<ScanItem> items, const std::function<std::span<const BaseRange>(std::size_t)>& ranges_of,
              const std::function<ChunkOptions(std::size_t)>& options_of, unsigned threads);

  /// Null where no base can be used.
  [[nodiscard]] const PinnedBase* pinned() const { return base_ ? &*base_ : nullptr; }
  [[nodiscard]] const std::string& relative_path() const { return relative_path_; }
  /// Empty where no base was given.
  [[nodiscard]] const std::string& why_unused() const { return why_unused_; }

 private:
  std::optional<PinnedBase> base_;
  std::string relative_path_;
  std::string why_unused_;
};

}  // namespace tensorctl::native
