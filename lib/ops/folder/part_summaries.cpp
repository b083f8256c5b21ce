// Opens every part for its dtypes, and hashes weights by their values and other files by their bytes.
#include "ops/folder/part_summaries.h"

#include "catalog/folder/json_file.h"
#include "catalog/weights_names.h"
#include "codec/checksum.h"
#include "core/checked.h"
#include "ops/folder/components.h"
#include "ops/folder/config_edits.h"
#include "ops/measure/hashes.h"
#include "pipeline/scan.h"

namespace tensorctl {
namespace {

constexpr std::string_view adapter_config_name = "adapter_config.json";

InspectReport inspect_alone(Checkpoint checkpoint, const InspectOptions& options) {
  checkpoint.origin.model_folder = nullptr;
  return inspect(checkpoint, options);
}

/// The whole has hashed a component's tensors already, under longer names.
std::optional<std::string> fingerprint_within(const Checkpoint& component, const std::string& name,
                                              const Checkpoint& whole, const InspectReport& report) {
  std::vector<Digest> digests;
  for (const Tensor& tensor : component.tensors()) {
    const Tensor* found = whole.find(name + "." + tensor.name);
    if (found == nullptr) return std::nullopt;
    digests.push_back({report.tensors[static_cast<std::size_t>(found - whole.tensors().data())].xxh128});
  }
  return fingerprint_of(component.tensors(), digests);
}

}  // namespace

ConfigFacts config_facts_of(const Origin& origin) {
  if (!origin.model_folder) return {};
  const Location file = origin.model_folder->place / adapter_config_name;
  std::optional<Value> adapter;
  try {
    if (file.is_file()) adapter = read_json_file(file, origin.limits);
  } catch (const Error& error) {
    // verify says what is wrong with it.
    if (error.code() == ErrorCode::io) throw;
  }
  return facts_of(origin.config.get(), adapter ? &*adapter : nullptr);
}

std::vector<PartSummary> summarise_parts(const Checkpoint& whole, const InspectReport& report,
                                         const InspectOptions& options) {
  const ModelFolder& model = *whole.origin.model_folder;
  std::vector<PartSummary> summaries;
  for (const Part& part : parts_of(whole.origin, Opening::all)) {
    PartSummary& summary = summaries.emplace_back(PartSummary{.name = part.name, .role = part.role});
    const bool goes_by_values = part.role == PartRole::main || (part.role == PartRole::component && part.checkpoint);
    if (part.problem) summary.problem = part.problem->detail();
    if (part.role == PartRole::main) {
      summary.format = report.format;
      summary.dtypes = report.dtypes;
      summary.config = report.config;
      summary.fingerprint = report.fingerprint;
      if (options.hash) summary.metadata_xxh128 = hash_of_settings(whole);
    } else if (part.checkpoint) {
      const bool hashes = options.hash && goes_by_values;
      const auto known =
          hashes && !model.has_main ? fingerprint_within(*part.checkpoint, part.name, whole, report) : std::nullopt;
      const InspectReport own = inspect_alone(*part.checkpoint, {.hash = hashes && !known, .threads = options.threads});
      summary.format = own.format;
      summary.dtypes = own.dtypes;
      summary.config = config_facts_of(part.checkpoint->origin);
      summary.fingerprint = known.value_or(own.fingerprint);
      if (hashes) summary.metadata_xxh128 = hash_of_settings(*part.checkpoint);
    }
    for (const FolderFile& file : part.files) {
      const bool hashes = options.hash && (!goes_by_values || is_index_name(file.name));
      summary.files.push_back(
          {file.name, file.byte_size, hashes ? hash_of_file(model.place / file.name, options.threads) : ""});
    }
  }
  return summaries;
}

std::string hash_of_file(const Location& file, unsigned threads) {
  // An index says the same however an editor has saved it.
  if (is_index_name(file.name())) return content_hash(as_bytes(json_file_text(read_json_file(file, {}))));
  const ScanItem item{.first = {file.open()}};
  ContentHasher hasher;
  scan({&item, 1}, {.threads = item.first.bytes->size() > chunk_bytes ? threads : 1}, [&](const Piece& piece) {
    if (!piece.first.empty()) hasher.add(piece.first);
  });
  return hasher.take();
}

std::string hash_of_settings(const Checkpoint& checkpoint) {
  Value settings = without_tensors(checkpoint.metadata);
  if (auto* map = std::get_if<Map>(&settings.data)) {
    // A conversion into a folder adds this mark.
    std::erase_if(map->entries,
                  [](const MapEntry& entry) { return entry.key == Value("format") && entry.value == Value("pt"); });
  }
  return content_hash(as_bytes(has_settings(settings) ? to_string(settings) : ""));
}

}  // namespace tensorctl
