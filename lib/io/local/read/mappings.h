// The files that a load has mapped, with what it takes to map the same pages again.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "os/descriptor.h"

namespace tensorctl {

/// A private, read-only mapping.
struct FileMapping {
  /// Expires when the file is unmapped.
  std::weak_ptr<void> pages;
  std::size_t byte_size = 0;
  /// Closed where descriptors were scarce. The pages then cannot be mapped again.
  Descriptor file;
  std::uint64_t file_offset = 0;
};

/// Safe to use from many threads, since a base may be opened late.
class Mappings {
 public:
  void add(FileMapping mapping) {
    auto kept = std::make_unique<FileMapping>(std::move(mapping));
    const std::lock_guard lock(mutex_);
    all_.push_back(std::move(kept));
  }

  /// Valid while this object lives.
  [[nodiscard]] std::vector<const FileMapping*> all() const {
    const std::lock_guard lock(mutex_);
    std::vector<const FileMapping*> found;
    for (const auto& mapping : all_) found.push_back(mapping.get());
    return found;
  }

 private:
  mutable std::mutex mutex_;
  std::vector<std::unique_ptr<FileMapping>> all_;
};

}  // namespace tensorctl
