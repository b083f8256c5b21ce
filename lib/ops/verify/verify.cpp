// Opens each path, and verifies it as one checkpoint or as a folder of parts.
#include "tensorctl/verify.h"

#include <algorithm>
#include <array>

#include "catalog/open.h"
#include "core/fail.h"
#include "io/read_hints.h"
#include "ops/edit/selector.h"
#include "ops/verify/verify_checkpoint.h"
#include "ops/verify/verify_parts.h"
#include "ops/verify/verify_published.h"
#include "tensorctl/quantized.h"

namespace tensorctl {
namespace {

VerifyReport verify_one(const std::filesystem::path& path, const VerifyOptions& options, Selector& selector) {
  const Location place = locate(path);
  VerifyReport report{.path = input_label(place)};
  try {
    std::optional<WholeFileCheck> whole_files;
    if (options.selection.selects_all()) whole_files.emplace();
    std::optional<Checkpoint> opened;
    try {
      opened = load(path, options.load);
      if (!options.dequantize) opened = selector.apply(std::move(*opened));
    } catch (const Error& error) {
      if (path.empty() || !place.is_folder() || !options.selection.selects_all()) throw;
      verify_parts_without_main({place, options.load}, error, options, report);
      return report;
    }
    if (options.dequantize) {
      // The dequantized model does not read every stored tensor, so checksums are checked on those first.
      const std::vector<SourceFile>& files = opened->origin.files;
      if (std::any_of(files.begin(), files.end(), [](const SourceFile& file) { return file.has_checksums; })) {
        VerifyReport stored = report;
        verify_checkpoint(*opened, {.threads = options.threads}, stored);
        if (!stored.problems.empty()) return stored;
      }
      opened = selector.apply(dequantize(std::move(*opened)));
    }
    verify_checkpoint(*opened, options, report);
    if (is_whole_model(opened->origin)) verify_parts(*opened, options, report);
  } catch (const Error& error) {
    report.problems.push_back(error);
    report.status = status_for(report.problems.front());
    report.is_absent = report.status == VerifyStatus::missing && (path.empty() || !place.exists());
  }
  return report;
}

VerifyReport verify_download(const std::filesystem::path& path, const Hashes& hashes, VerifyOptions options,
                             Selector& selector) {
  options.against.reset();
  VerifyReport report = verify_one(path, options, selector);
  if (report.format.empty()) return report;
  try {
    verify_against_published(locate(path), locate(hashes.source), options, report);
  } catch (const Error& error) {
    report.problems.push_back(error);
    report.status = VerifyStatus::unreadable;
  }
  return report;
}

}  // namespace

std::string_view to_string(VerifyStatus status) {
  constexpr std::array<std::string_view, 6> names = {"ok",      "unchecked",  "damaged",
                                                     "missing", "unreadable", "incomplete"};
  return names.at(static_cast<std::size_t>(status));
}

std::vector<VerifyReport> verify(std::span<const std::filesystem::path> paths, const VerifyOptions& options) {
  if (!options.load.verify) fail(ErrorCode::invalid_argument, "verifying needs LoadOptions::verify");
  Selector selector(options.selection);
  std::vector<VerifyReport> reports;
  for (const std::filesystem::path& path : paths) {
    const bool is_download = options.against && options.against->is_published;
    reports.push_back(is_download ? verify_download(path, *options.against, options, selector)
                                  : verify_one(path, options, selector));
  }
  // A file that did not open might have been the one that a pattern was meant for.
  if (std::none_of(reports.begin(), reports.end(), [](const VerifyReport& report) { return report.format.empty(); })) {
    selector.require_every_pattern_matched();
    const auto is_idle = [](const VerifyReport& report) { return report.tensors == 0 && report.problems.empty(); };
    if (!options.selection.selects_all() && std::all_of(reports.begin(), reports.end(), is_idle))
      fail(ErrorCode::not_found, "the selection leaves no tensor to verify");
  }
  return reports;
}

VerifyReport verify(const std::filesystem::path& path, const VerifyOptions& options) {
  return std::move(verify(std::span(&path, 1), options).front());
}

}  // namespace tensorctl
