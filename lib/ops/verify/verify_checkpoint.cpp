// Reads every storage once, and blames each fault on its tensors.
#include "ops/verify/verify_checkpoint.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "core/fail.h"
#include "core/names.h"
#include "ops/edit/selector.h"
#include "ops/measure/coverage.h"
#include "ops/measure/expansion.h"
#include "ops/measure/hashes.h"
#include "pipeline/scan.h"
#include "storage/views.h"

namespace tensorctl {
namespace {

/// A name as JSON reports spell it, where a byte that is not UTF-8 becomes the text \xNN.
std::string name_in_json(std::string_view name) {
  std::string spelled;
  while (!name.empty()) {
    const std::string_view before = name;
    const bool is_valid = take_code_point(name).has_value();
    const std::string_view taken = before.substr(0, before.size() - name.size());
    spelled += is_valid ? std::string(taken) : printable(taken);
  }
  return spelled;
}

/// The integers of a quantized tensor are always finite, but what they stand for need not be.
void count_non_finite(const Quantization& quantization, NonFiniteTensor& found) {
  for (const std::vector<double>* numbers : {&quantization.scales, &quantization.zero_points}) {
    for (const double number : *numbers) {
      if (!std::isfinite(number)) ++(std::isnan(number) ? found.nans : found.infinities);
    }
  }
}

class Verifier {
 public:
  Verifier(const Checkpoint& checkpoint, const VerifyOptions& options, VerifyReport& report)
      : checkpoint_(checkpoint), tensors_(checkpoint.tensors()), options_(options), report_(report) {}

  void run() {
    const bool needs_values = options_.finite || options_.against;
    check_expansion(checkpoint_, [&](const Tensor& /*tensor*/) { return !needs_values; });
    std::vector<Digest> digests;
    if (needs_values) {
      const auto on_error = [&](std::size_t index, const Error& error) { blame(tensors_[index].name, error); };
      digests = digest_tensors(tensors_, {options_.against.has_value(), options_.finite, options_.threads, on_error});
      note_whole_reads(digests);
    }
    read_storages();
    if (options_.finite) require_finite(digests);
    if (options_.against) require_hashes(digests, *options_.against);
    for (const SourceFile& file : checkpoint_.origin.files) {
      if (report_.problems.empty() && options_.selection.selects_all() && file.check_remainder)
        in_file(file.path, file.check_remainder);
    }
  }

 private:
  /// Only the first problem of a tensor is reported, since the others follow from it.
  void blame(const std::string& tensor, const Error& error) {
    if (!blamed_.insert(tensor).second) return;
    Error& problem = report_.problems.emplace_back(error.code(), error.detail());
    problem.set_remedy(error.remedy(), error.remedy_value());
    problem.add_file(error.file());
    problem.add_tensor(tensor);
  }

  void blame(const std::string& tensor, std::string detail) {
    blame(tensor, Error(ErrorCode::corrupt, std::move(detail)));
  }

  void note_whole_reads(std::span<const Digest> digests) {
    for (std::size_t index = 0; index < tensors_.size(); ++index) {
      const Tensor& tensor = tensors_[index];
      const bool was_read = digests[index].statistics || !digests[index].hash.empty();
      if (was_read && tensor.storage && tensor.is_contiguous() && tensor.byte_size() == tensor.storage->size() &&
          !blamed_.contains(tensor.name)) {
        read_whole_.insert(tensor.storage.get());
      }
    }
  }

  /// Reading a storage checks its checksums, so each is read once, and a failure is reported for all of its tensors.
  void read_storages() {
    std::vector<ScanItem> items;
    std::vector<std::vector<const Tensor*>> users;
    std::unordered_map<const Storage*, std::size_t> item_of_storage;
    for (const Tensor& tensor : tensors_) {
      // Making any element of a sparse tensor dense reads its parts and checks all of its indices.
      const bool is_sparse = tensor.sparse && tensor.element_count() != 0;
      const StoragePtr storage = is_sparse ? slice_storage(densified(tensor), 0, 1) : tensor.storage;
      if (!storage || read_whole_.contains(storage.get())) continue;
      const auto [entry, is_new] = item_of_storage.try_emplace(storage.get(), items.size());
      if (is_new) {
        items.push_back({tensor.name, {storage}});
        users.emplace_back();
      }
      users[entry->second].push_back(&tensor);
    }
    const auto on_error = [&](std::size_t item, const Error& error) {
      for (const Tensor* tensor : users[item]) blame(tensor->name, error);
    };
    scan(items, {.threads = options_.threads, .on_error = on_error}, [](const Piece& /*piece*/) {});
  }

  void require_finite(std::span<const Digest> digests) {
    const std::vector<Role> roles = roles_of(tensors_, checkpoint_.metadata);
    std::vector<std::string> undecoded;
    std::uint64_t undecoded_bytes = 0;
    for (std::size_t index = 0; index < tensors_.size(); ++index) {
      const Tensor& tensor = tensors_[index];
      if (tensor.dtype == DType::string || tensor.element_count() == 0 || blamed_.contains(tensor.name)) continue;
      const Statistics* values = digests[index].statistics.get();
      if (values == nullptr) {
        undecoded.push_back(tensor.name);
        undecoded_bytes += tensor.byte_size();
        continue;
      }
      NonFiniteTensor found{.role = roles[index], .nans = values->nans, .infinities = values->infinities};
      if (tensor.quantization) count_non_finite(*tensor.quantization, found);
      if (found.nans + found.infinities == 0) continue;
      found.name = tensor.name;
      if (found.is_damage()) {
        blame(tensor.name, text("it is not finite: {} and {}", count_text(found.nans, "NaN"),
                                count_text(found.infinities, "infinite value")));
      }
      report_.non_finite.push_back(std::move(found));
    }
    if (undecoded.empty()) return;
    report_.notes.push_back("not checked for NaNs, since their dtype cannot be decoded: " + name_list(undecoded));
    report_.unread.push_back({report_.path, report_.notes.back(), undecoded_bytes});
  }

  /// The hashes have the names after the renames, while the globs choose among those before them.
  [[nodiscard]] std::unordered_set<std::string> new_names_of_left_out() const {
    const Selection renames{.renames = options_.selection.renames};
    Selector renamer(renames);
    std::unordered_set<std::string> names;
    for (const std::string& name : checkpoint_.origin.left_out) {
      Checkpoint lone;
      lone.add({.name = name, .shape = {0}}, no_limits);
      names.insert(name_in_json(renamer.apply(std::move(lone)).tensors().front().name));
    }
    return names;
  }

  void require_hashes(std::span<const Digest> digests, const Hashes& hashes) {
    std::unordered_map<std::string_view, const TensorHash*> unseen;
    for (const TensorHash& listed : hashes.tensors) unseen.emplace(listed.name, &listed);
    for (std::size_t index = 0; index < tensors_.size(); ++index) {
      const Tensor& tensor = tensors_[index];
      const auto entry = unseen.extract(name_in_json(tensor.name));
      if (entry.empty()) {
        blame(tensor.name, "it is not among the hashes");
      } else if (const TensorHash& listed = *entry.mapped();
                 listed.dtype != to_string(tensor.dtype) || listed.shape != tensor.shape) {
        blame(tensor.name, text("it is {} {}, but should be {} {}", to_string(tensor.dtype), shape_text(tensor.shape),
                                printable(listed.dtype, 40), shape_text(listed.shape)));
      } else if (listed.xxh128 != digests[index].hash) {
        blame(tensor.name, text("its hash is {}, but should be {}", digests[index].hash, printable(listed.xxh128, 40)));
      }
    }
    const Selection& selection = options_.selection;
    const bool renames = !selection.renames.empty() && !unseen.empty();
    const auto left_out = renames ? new_names_of_left_out() : std::unordered_set<std::string>();
    const auto is_expected = [&](const std::string& name) {
      return renames ? !left_out.contains(name) && !matches_any_glob(selection.exclude, name)
                     : passes_globs(selection, name);
    };
    for (const TensorHash& listed : hashes.tensors) {
      if (unseen.contains(listed.name) && is_expected(listed.name))
        blame(listed.name, "it is among the hashes, but not in the checkpoint");
    }
    if (report_.problems.empty() && unseen.empty() && !hashes.fingerprint.empty() &&
        hashes.fingerprint != fingerprint_of(tensors_, digests)) {
      fail(ErrorCode::corrupt, "every hash holds, but the fingerprint does not (other quantization scales?)");
    }
  }

  const Checkpoint& checkpoint_;
  std::span<const Tensor> tensors_;
  const VerifyOptions& options_;
  VerifyReport& report_;
  std::unordered_set<std::string> blamed_;
  std::unordered_set<const Storage*> read_whole_;
};

}  // namespace

VerifyStatus status_for(const Error& error) {
  if (error.code() == ErrorCode::corrupt) return VerifyStatus::damaged;
  return error.code() == ErrorCode::not_found ? VerifyStatus::missing : VerifyStatus::unreadable;
}

void verify_checkpoint(const Checkpoint& checkpoint, const VerifyOptions& options, VerifyReport& report) {
  try {
    report.format = checkpoint.origin.format;
    report.tensors = checkpoint.tensors().size();
    for (const SourceFile& file : checkpoint.origin.files) {
      report.file_bytes += file.byte_size;
      if (!file.has_checksums && !options.against) report.status = VerifyStatus::unchecked;
    }
    report.left_out = checkpoint.origin.left_out.size();
    report.unread = unread_parts(checkpoint.origin);
    const std::size_t beside_selection =
        names_only_read_tensors(options.selection, checkpoint) ? report.unread.size() : 0;
    Verifier(checkpoint, options, report).run();
    if (report.unread.size() > beside_selection && !options.allow_unread) report.status = VerifyStatus::incomplete;
  } catch (const Error& error) {
    report.problems.push_back(error);
  }
  if (!report.problems.empty()) report.status = status_for(report.problems.front());
}

}  // namespace tensorctl
