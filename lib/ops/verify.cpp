#include "tensorctl/verify.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "codec/views.h"
#include "core/fail.h"
#include "io/file_source.h"
#include "io/scan.h"
#include "ops/selector.h"
#include "tensorctl/load.h"

namespace tensorctl {
namespace {

VerifyStatus status_for(const Error& error) {
  if (error.code() == ErrorCode::corrupt) return VerifyStatus::damaged;
  return error.code() == ErrorCode::not_found ? VerifyStatus::missing : VerifyStatus::unreadable;
}

/// Reading a storage checks its checksums, so each is read once, and a failure is reported for all of its tensors.
void read_storages(const Checkpoint& checkpoint, unsigned threads, std::vector<Error>& problems) {
  std::vector<ScanItem> items;
  std::vector<std::vector<const Tensor*>> users;
  std::unordered_map<const Storage*, std::size_t> item_of_storage;
  const auto add = [&](const Tensor& tensor, const StoragePtr& storage) {
    if (!storage) return;
    const auto [entry, is_new] = item_of_storage.try_emplace(storage.get(), items.size());
    if (is_new) {
      items.push_back({tensor.name, {storage}});
      users.emplace_back();
    }
    users[entry->second].push_back(&tensor);
  };
  for (const Tensor& tensor : checkpoint.tensors()) {
    // Making any element of a sparse tensor dense reads its parts and checks all of its indices.
    const bool is_sparse = tensor.sparse && tensor.element_count() != 0;
    add(tensor, is_sparse ? slice_storage(densified(tensor), 0, 1) : tensor.storage);
  }

  const auto on_error = [&](std::size_t item, const Error& error) {
    for (const Tensor* tensor : users[item]) {
      Error& problem = problems.emplace_back(error.code(), error.detail());
      problem.add_file(error.file());
      problem.add_tensor(tensor->name);
    }
  };
  scan(items, {.threads = threads, .on_error = on_error}, [](const Piece& /*piece*/) {});
}

VerifyReport verify_one(const std::filesystem::path& path, const VerifyOptions& options, Selector& selector) {
  VerifyReport report{.path = input_label(path)};
  try {
    const Checkpoint checkpoint = selector.apply(load(path, options.load));
    report.format = checkpoint.origin.format;
    report.tensors = checkpoint.tensors().size();
    for (const SourceFile& file : checkpoint.origin.files) {
      report.file_bytes += file.byte_size;
      if (!file.has_checksums) report.status = VerifyStatus::unchecked;
    }
    read_storages(checkpoint, options.threads, report.problems);
    for (const SourceFile& file : checkpoint.origin.files) {
      if (report.problems.empty() && options.selection.selects_all() && file.check_remainder) {
        in_file(file.path, file.check_remainder);
      }
    }
  } catch (const Error& error) {
    report.problems.push_back(error);
  }
  if (!report.problems.empty()) report.status = status_for(report.problems.front());
  return report;
}

}  // namespace

std::string_view to_string(VerifyStatus status) {
  constexpr std::array<std::string_view, 5> names = {"ok", "unchecked", "damaged", "missing", "unreadable"};
  return names.at(static_cast<std::size_t>(status));
}

std::vector<VerifyReport> verify(std::span<const std::filesystem::path> paths, const VerifyOptions& options) {
  Selector selector(options.selection);
  std::vector<VerifyReport> reports;
  for (const std::filesystem::path& path : paths) reports.push_back(verify_one(path, options, selector));
  // A file that did not open might have been the one that a pattern was meant for.
  if (std::none_of(reports.begin(), reports.end(), [](const VerifyReport& report) { return report.format.empty(); })) {
    selector.require_every_pattern_matched();
  }
  return reports;
}

VerifyReport verify(const std::filesystem::path& path, const VerifyOptions& options) {
  return std::move(verify(std::span(&path, 1), options).front());
}

}  // namespace tensorctl
