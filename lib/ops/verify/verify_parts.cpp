// Gives each part a report of its own, and folds those into the folder's.
#include "ops/verify/verify_parts.h"

#include <algorithm>
#include <map>

#include "catalog/folder/json_file.h"
#include "catalog/folder/parts.h"
#include "catalog/open.h"
#include "core/fail.h"
#include "io/file_set.h"
#include "ops/folder/part_summaries.h"
#include "ops/verify/verify_checkpoint.h"

namespace tensorctl {
namespace {

/// Orders the statuses from good to bad.
int badness(VerifyStatus status) {
  return status == VerifyStatus::incomplete ? 2 : status <= VerifyStatus::unchecked ? static_cast<int>(status) : 3;
}

class FolderVerifier {
 public:
  FolderVerifier(const ModelFolder& model, const VerifyOptions& options, VerifyReport& report)
      : model_(model), options_(options), report_(report) {
    if (!options.against) return;
    for (const PartSummary& part : options.against->parts) unseen_.emplace(key_of(part.role, part.name), &part);
    has_hashes_ = !unseen_.empty();
  }

  /// `whole` may be null.
  void run(const std::vector<Part>& parts, const Checkpoint* whole) {
    const VerifyStatus of_whole = report_.status;
    for (const Part& part : parts) {
      const bool is_in_whole =
          part.role == PartRole::main || part.shares_main_files ||
          (whole != nullptr && !model_.has_main && part.role == PartRole::component && part.is_folder);
      VerifyReport own{.path = (model_.place / part.name).label()};
      try {
        if (!is_in_whole) check_alone(part, own);
        if (has_hashes_) check_against_hashes(part, part.checkpoint ? &*part.checkpoint : whole, is_in_whole, own);
      } catch (const Error& error) {
        own.problems.push_back(error);
        unseen_.erase(key_of(part.role, part.name));
      }
      if (!own.problems.empty()) own.status = status_for(own.problems.front());
      if (is_in_whole && own.problems.empty()) own.status = of_whole;
      add(part, own);
    }
    for (const auto& [key, listed] : unseen_) report_absent(*listed);
  }

 private:
  /// A conversion may give the main part another name.
  static std::string key_of(PartRole role, const std::string& name) { return role == PartRole::main ? "" : name; }

  void check_alone(const Part& part, VerifyReport& own) const {
    const bool is_unknown =
        part.is_of_unknown_format() || (part.problem && part.problem->code() == ErrorCode::unsupported);
    if (is_unknown) {
      // A hash of its bytes needs no format.
      if (has_hashes_ && !part.files.empty()) return;
      own.unread.push_back({own.path, part.problem ? part.problem->detail() : "", part.byte_size()});
      own.status = options_.allow_unread ? VerifyStatus::unchecked : VerifyStatus::incomplete;
    } else if (part.problem) {
      throw Error(*part.problem);
    } else if (part.checkpoint) {
      verify_checkpoint(*part.checkpoint,
                        {.threads = options_.threads, .finite = options_.finite, .allow_unread = options_.allow_unread},
                        own);
      if (has_hashes_ && own.status == VerifyStatus::unchecked) own.status = VerifyStatus::ok;
    } else {
      own.file_bytes = part.byte_size();
      if (part.name.ends_with(".json") && !is_list_of_hashes(part))
        require_json_parses(model_.place / part.name, model_.options.limits);
      own.status = has_hashes_ ? VerifyStatus::ok : VerifyStatus::unchecked;
    }
  }

  [[nodiscard]] bool is_list_of_hashes(const Part& part) const {
    return options_.against && !options_.against->source.empty() &&
           is_same_file(locate(options_.against->source), model_.place / part.name);
  }

  void check_against_hashes(const Part& part, const Checkpoint* checkpoint, bool is_in_whole, const VerifyReport& own) {
    const auto entry = unseen_.extract(key_of(part.role, part.name));
    if (is_list_of_hashes(part) || !own.problems.empty()) return;
    const auto fail_part = [&](std::string_view detail) {
      in_file(own.path, [&] { fail(ErrorCode::corrupt, "{}", detail); });
    };
    if (entry.empty()) return fail_part("it is not among the hashes");
    const PartSummary& listed = *entry.mapped();
    if (!listed.fingerprint.empty()) {
      if (checkpoint == nullptr) return fail_part("it should be a checkpoint");
      if (!is_in_whole && fingerprint_of_part(*checkpoint) != listed.fingerprint)
        fail_part("its tensors differ from the hashes");
      if (checkpoint->origin.format == listed.format && hash_of_settings(*checkpoint) != listed.metadata_xxh128)
        fail_part("its metadata differs from the hashes");
    }
    // Weights that were written anew in other shards are judged by their values alone.
    const auto is_listed_so = [](const FolderFile& file, const FileSummary& summary) {
      return file.name == summary.name && (file.byte_size == summary.bytes || !summary.xxh128.empty());
    };
    if (!std::equal(part.files.begin(), part.files.end(), listed.files.begin(), listed.files.end(), is_listed_so)) {
      if (listed.fingerprint.empty()) fail_part("it has other files than the hashes list");
      return;
    }
    for (const FileSummary& file : listed.files) {
      const Location place = model_.place / file.name;
      if (file.xxh128.empty() || hash_of_file(place, options_.threads) == file.xxh128) continue;
      in_file(place.label(), [] { fail(ErrorCode::corrupt, "its bytes differ from the hashes"); });
    }
  }

  [[nodiscard]] std::string fingerprint_of_part(Checkpoint checkpoint) const {
    checkpoint.origin.model_folder = nullptr;
    return inspect(checkpoint, {.hash = true, .threads = options_.threads}).fingerprint;
  }

  void report_absent(const PartSummary& listed) {
    if (listed.role == PartRole::alternative) {
      // A conversion leaves these out, and the model is whole without them.
      return report_.notes.push_back(
          text("the hashes also list {}, another form of the weights, which is not here", quote(listed.name)));
    }
    VerifyReport own{.status = VerifyStatus::missing};
    own.problems.emplace_back(ErrorCode::not_found, "it is among the hashes, but not in the folder");
    own.problems.back().add_file(report_.path + (report_.path.ends_with('/') ? "" : "/") + listed.name);
    add({.name = listed.name, .role = listed.role}, own);
  }

  void add(const Part& part, VerifyReport& own) {
    report_.parts.push_back({part.name, part.role, own.status});
    // That a companion has no checksum says nothing about the weights.
    const bool counts = part.is_checkpoint || own.status != VerifyStatus::unchecked;
    if (counts && badness(own.status) > badness(report_.status)) report_.status = own.status;
    if (report_.format.empty()) report_.format = own.format;
    report_.tensors += own.tensors;
    report_.file_bytes += part.is_checkpoint ? own.file_bytes : 0;
    const auto append = [](auto& to, const auto& from) { to.insert(to.end(), from.begin(), from.end()); };
    for (Error& problem : own.problems) problem.add_file(own.path);
    for (NonFiniteTensor& tensor : own.non_finite) tensor.name = text("{}.{}", part.name, tensor.name);
    append(report_.problems, own.problems);
    append(report_.notes, own.notes);
    append(report_.unread, own.unread);
    append(report_.non_finite, own.non_finite);
  }

  const ModelFolder& model_;
  const VerifyOptions& options_;
  VerifyReport& report_;
  bool has_hashes_ = false;
  std::map<std::string, const PartSummary*> unseen_;
};

}  // namespace

void verify_parts(const Checkpoint& whole, const VerifyOptions& options, VerifyReport& report) {
  const bool is_all = options.selection.selects_all();
  const std::vector<Part> parts = parts_of(whole.origin, is_all ? Opening::all : Opening::components);
  if (is_all) return FolderVerifier(*whole.origin.model_folder, options, report).run(parts, &whole);
  std::vector<std::string> others;
  for (const Part& part : parts) {
    const bool is_among_tensors = !whole.origin.model_folder->has_main && part.role == PartRole::component;
    if (part.is_checkpoint && part.role != PartRole::main && !is_among_tensors) others.push_back(part.name);
  }
  if (!others.empty()) report.notes.push_back("not checked, since tensors were selected: " + name_list(others));
}

void verify_parts_without_main(const ModelFolder& model, const Error& cause, const VerifyOptions& options,
                               VerifyReport& report) {
  const bool is_ambiguous = cause.code() == ErrorCode::invalid_argument && cause.file() == model.place.label();
  const bool has_none_itself = cause.code() == ErrorCode::not_found && cause.file() == model.place.label() &&
                               !list_folder(model.place).has_weights && !(model.place / config_name).exists() &&
                               model.place.store()->advice_on_leftovers(model.place.key()).empty();
  if (options.against || (!is_ambiguous && !has_none_itself)) throw Error(cause);
  const std::vector<Part> parts = list_parts(model, nullptr, Opening::all);
  if (std::none_of(parts.begin(), parts.end(), [](const Part& part) { return part.checkpoint.has_value(); }))
    throw Error(cause);
  report.notes.emplace_back("it is no one model, so each checkpoint in it was verified");
  FolderVerifier(model, options, report).run(parts, nullptr);
}

}  // namespace tensorctl
