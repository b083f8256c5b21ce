// Pairs the local files with the published ones by name, and hashes several at a time.
#include "ops/verify/verify_published.h"

#include <algorithm>
#include <map>
#include <set>

#include "catalog/open.h"
#include "catalog/published_digests.h"
#include "catalog/weights_names.h"
#include "core/fail.h"
#include "io/folder_files.h"
#include "io/origin_places.h"
#include "ops/verify/verify_checkpoint.h"
#include "pipeline/pipeline.h"
#include "pipeline/workers.h"

namespace tensorctl {
namespace {

bool is_hidden(std::string_view name) { return name.starts_with('.') || name.find("/.") != std::string_view::npos; }

/// People download one form of the weights, and often no pictures or licence. They need the configs and the tokenizer.
bool is_needed(const std::string& name, const Location& folder) {
  const bool is_read_by_loaders = name.ends_with(".json") || name.ends_with(".model") || name.ends_with("merges.txt") ||
                                  name.ends_with("vocab.txt");
  return is_read_by_loaders && !is_index_name(Key(name).filename().string()) && (folder / name).folder().is_folder();
}

/// By their names in the repository.
std::map<std::string, Location> local_files(const Location& local, const std::vector<PublishedFile>& published,
                                            const LoadOptions& options) {
  std::map<std::string, Location> files;
  if (local.is_folder()) {
    for (const FolderFile& file : list_files_below(local)) {
      if (!is_hidden(file.name)) files.emplace(file.name, local / file.name);
    }
    return files;
  }
  files.emplace(published.size() == 1 ? published.front().name : local.name(), local);
  const Checkpoint opened = load(local, options);
  for (const SourceFile& file : opened.origin.files) {
    if (file.path != local.label()) files.emplace(location_of(file).name(), location_of(file));
  }
  return files;
}

}  // namespace

void verify_against_published(const Location& local, const Location& published, const VerifyOptions& options,
                              VerifyReport& report) {
  const std::vector<PublishedFile> theirs = find_published_files(published).value_or(std::vector<PublishedFile>());
  std::map<std::string, Location> ours = local_files(local, theirs, options.load);
  const auto blame = [&](const Location& file, ErrorCode code, std::string_view detail) {
    report.problems.emplace_back(code, text("{} {}", detail, printable(published.label()))).add_file(file.label());
  };
  std::vector<std::pair<Location, const PublishedFile*>> pairs;
  std::vector<std::string> absent;
  for (const PublishedFile& file : theirs) {
    if (const auto entry = ours.extract(file.name)) {
      pairs.emplace_back(entry.mapped(), &file);
    } else if (local.is_folder() && !is_hidden(file.name)) {
      is_needed(file.name, local) ? blame(local / file.name, ErrorCode::not_found, "it is missing, but is part of")
                                  : absent.push_back(file.name);
    }
  }
  for (const auto& [name, file] : ours) blame(file, ErrorCode::corrupt, "there is no such file in");
  if (!absent.empty()) report.notes.push_back("not downloaded: " + name_list(absent));

  std::vector<std::uint8_t> matches(pairs.size());
  Workers(thread_count(options.threads)).for_each(pairs.size(), [&](std::size_t index) {
    matches[index] = matches_published(pairs[index].first, *pairs[index].second) ? 1 : 0;
  });
  std::set<std::string> sound;
  for (std::size_t index = 0; index < pairs.size(); ++index) {
    const Location& file = pairs[index].first;
    matches[index] != 0 ? static_cast<void>(sound.insert(file.label()))
                        : blame(file, ErrorCode::corrupt, "its digest is not that of the file in");
  }
  if (sound.size() < pairs.size())
    report.notes.emplace_back("a digest also changes when a file is converted; a diff tells whether its values did");
  // A digest covers every byte, also of a format that we do not read. It does not say that the values are finite.
  if (!options.finite) std::erase_if(report.unread, [&](const Unread& part) { return sound.contains(part.file); });
  const bool is_incomplete = !report.unread.empty() && !options.allow_unread;
  report.status = !report.problems.empty() ? status_for(report.problems.front())
                  : is_incomplete          ? VerifyStatus::incomplete
                                           : VerifyStatus::ok;
  for (PartStatus& part : report.parts) {
    const std::string label = (local / part.name).label();
    const auto is_its = [&](const Error& problem) {
      return problem.file() == label || problem.file().starts_with(label + "/");
    };
    const auto problem = std::find_if(report.problems.begin(), report.problems.end(), is_its);
    if (problem != report.problems.end()) part.status = status_for(*problem);
    if (report.status == VerifyStatus::ok) part.status = VerifyStatus::ok;
  }
}

}  // namespace tensorctl
