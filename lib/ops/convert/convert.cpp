#include "tensorctl/convert.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "core/fail.h"
#include "core/names.h"
#include "formats/kit/file_names.h"
#include "native/write/safe_commit.h"
#include "ops/convert/convert_through.h"
#include "ops/convert/destination.h"
#include "ops/convert/non_finite.h"
#include "ops/convert/old_weights.h"
#include "ops/convert/read_back.h"
#include "ops/edit/cast.h"
#include "ops/edit/metadata_paths.h"
#include "ops/edit/module_attributes.h"
#include "ops/edit/salvage.h"
#include "ops/measure/expansion.h"
#include "tensorctl/indexed_slices.h"
#include "tensorctl/suggest.h"

namespace tensorctl {
namespace {

bool allows(const ConvertOptions& options, LossKind kind) {
  return std::find(options.allow.begin(), options.allow.end(), kind) != options.allow.end();
}

void check_options(const Checkpoint& checkpoint, const OutputFormat& format, const ConvertOptions& options) {
  if (format.name != "tckpt" && options.save.store_as) {
    fail(ErrorCode::invalid_argument, "--store-as needs a .tckpt output; for {}, --cast changes the dtype itself",
         format.name);
  }
  if (!format.can_compress && options.save.compression != Compression::none) {
    fail(ErrorCode::invalid_argument, "{} cannot be compressed; write .tckpt for that", format.name);
  }
  if (format.name != "tckpt" && !options.save.base.empty()) {
    fail(ErrorCode::invalid_argument, "--base needs a .tckpt output; {} always stands alone", format.name);
  }
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (format.name == "tckpt" || !tensor.sparse || !tensor.sparse->lacks_dense_shape) continue;
    in_tensor(tensor.name, [&] {
      fail(ErrorCode::unsupported, "these indexed slices have no dense shape, which {} needs", format.name);
    });
  }
  if (options.save.rounding != RoundingMode::nearest_even && !options.cast && !options.save.store_as) {
    fail(ErrorCode::invalid_argument, "--rounding needs --cast or --store-as");
  }
  for (const std::string& glob : options.save.keep_precision) {
    const std::span<const Tensor> tensors = checkpoint.tensors();
    if (std::none_of(tensors.begin(), tensors.end(),
                     [&](const Tensor& tensor) { return matches_glob(glob, tensor.name); })) {
      fail(ErrorCode::not_found, "the pattern {} matches no tensor{}", quote(glob), suggestion(glob, checkpoint));
    }
  }
}

/// Fails before any work is done, and also in a dry run, which creates no file that could fail.
void check_destination(const Destination& destination, const ConvertOptions& options) {
  if (is_stream_path(destination.path)) {
    if (options.check) fail(ErrorCode::invalid_argument, "--check cannot read a pipe back; write to a file");
    return;
  }
  std::filesystem::path target = destination.folder.value_or(destination.path);
  if (!target.has_filename()) target = target.parent_path();
  if (std::error_code ignored;
      options.dry_run && target.has_parent_path() && !std::filesystem::is_directory(target.parent_path(), ignored)) {
    in_file(target.string(), [] { fail(ErrorCode::not_found, "its folder does not exist"); });
  }
}

/// False where the conversion goes through each of the tensor's values.
bool stays_as_stored(const Tensor& tensor, const OutputFormat& format, const ConvertOptions& options) {
  if (format.keeps_layout == nullptr || !format.keeps_layout(tensor)) return false;
  if (options.check && !is_indexed_slices(tensor)) return false;
  return tensor.sparse || (!options.cast && options.save.base.empty());
}

/// Why the graph would no longer run. Empty if it would.
std::string damage_to_graph(const Checkpoint& checkpoint, const ConvertOptions& options) {
  if (options.cast)
    return "--cast would break the graph, which is typed (--store-as f16 keeps it runnable at half the size)";
  const std::unordered_set<std::string> left_out(checkpoint.origin.left_out.begin(), checkpoint.origin.left_out.end());
  std::string damage;
  for_each_used_name(*checkpoint.graph, [&](const std::string& name) {
    if (damage.empty() && left_out.contains(name))
      damage = text("the graph needs the tensor {}, which is left out", quote(name));
  });
  return damage;
}

void settle_graph(Checkpoint& checkpoint, const OutputFormat& format, const ConvertOptions& options,
                  std::vector<Loss>& losses) {
  if (!checkpoint.graph) return;
  const std::string nodes = count_text(checkpoint.graph->nodes.size(), "node");
  if (!format.holds_graph) {
    losses.push_back({LossKind::graph, text("{} cannot hold the graph of {}", format.name, nodes)});
  } else if (const std::string damage = damage_to_graph(checkpoint, options); damage.empty()) {
    return;
  } else if (allows(options, LossKind::graph) || !checkpoint.origin.lost.empty()) {
    losses.push_back({LossKind::graph, text("dropped the graph of {}: {}", nodes, damage)});
  } else {
    fail(ErrorCode::lossy, "{}; --allow graph drops the graph", damage);
  }
  checkpoint.graph.reset();
}

void note_lost_devices(const Checkpoint& checkpoint, const OutputFormat& format, std::vector<Loss>& losses) {
  std::vector<std::string> labelled;
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (format.name != "tckpt" && tensor.sparse && !tensor.sparse->device.empty()) labelled.push_back(tensor.name);
  }
  if (labelled.empty()) return;
  losses.push_back(
      {LossKind::metadata, text("{} cannot hold the device label of {}", format.name, name_list(labelled))});
}

void refuse_losses(const std::vector<Loss>& losses, const ConvertOptions& options) {
  for (const Loss& loss : losses) {
    if (options.strict && !allows(options, loss.kind)) {
      fail(ErrorCode::lossy, "{} (--allow {} accepts this)", loss.detail, to_string(loss.kind));
    }
  }
}

void give_up_old_file(const std::filesystem::path& old, const Destination& destination, const ConvertOptions& options,
                      Transaction& transaction) {
  if (options.save.overwrite) {
    transaction.remove_on_commit(old);
  } else if (whole_name(old.filename().string()) != destination.path.filename()) {
    in_file(old.string(),
            [] { fail(ErrorCode::exists, "it would be loaded instead of the output (--force removes it)"); });
  } else {
    require_absent(old);
  }
}

void check_staged_output(Transaction& transaction, const Checkpoint& checkpoint, const OutputFormat& format,
                         const std::filesystem::path& output, const ConvertOptions& options) {
  // The native writer holds itself to the limits. Other outputs get those that their input was loaded with.
  const Limits limits = checkpoint.origin.files.empty() ? Limits() : checkpoint.origin.limits;
  if (format.name != "tckpt" && may_pass_limits(checkpoint, limits)) {
    if (const auto written = transaction.preview()) require_within_limits(*written, output, limits);
  }
  if (options.check && !options.dry_run) {
    const std::optional<std::filesystem::path> written = transaction.preview();
    if (!written) fail(ErrorCode::io, "--check needs links to read a set of files back, and cannot make them here");
    read_back(*written, output, checkpoint, options.save);
  } else if (checkpoint.graph && format.name != "tckpt") {
    // Fields that we do not decode are passed on as they came, and may be malformed.
    if (const auto written = transaction.preview()) require_it_opens(*written, output, checkpoint.tensors().size());
  }
}

void report_dependents(const SaveReport& saved, const ConvertOptions& options, ConvertReport& report) {
  report.made_standalone = saved.made_standalone;
  report.warnings.insert(report.warnings.end(), saved.warnings.begin(), saved.warnings.end());
  for (const std::string& file : saved.made_standalone) {
    report.notes.push_back(text("{} needs the old output as its base, so it {} rewritten to stand alone", quote(file),
                                options.dry_run ? "would be" : "was"));
  }
}

}  // namespace

ConvertReport convert(Checkpoint checkpoint, const std::filesystem::path& output, const ConvertOptions& options) {
  return convert_through(real_file_system(), std::move(checkpoint), output, options);
}

ConvertReport convert_through(FileSystem& file_system, Checkpoint checkpoint, const std::filesystem::path& output,
                              const ConvertOptions& options) {
  const Origin& origin = checkpoint.origin;
  const Destination destination = choose_destination(origin, output, options);
  const OutputFormat& format = *destination.format;
  check_options(checkpoint, format, options);
  check_destination(destination, options);
  check_expansion(checkpoint, [&](const Tensor& tensor) { return stays_as_stored(tensor, format, options); });
  if (options.salvage) drop_damaged_tensors(checkpoint, options.save.threads);
  if (options.strict && !origin.lost.empty()) {
    in_tensor(origin.lost.front().name,
              [&] { fail(ErrorCode::lossy, "it would be lost: {}", origin.lost.front().reason); });
  }
  if (options.strict && !origin.warnings.empty()) fail(ErrorCode::lossy, "{}", origin.warnings.front());
  for (const Setting& setting : options.set) apply_setting(checkpoint.metadata, setting);
  ConvertReport report{.input_format = origin.format,
                       .output_format = std::string(format.name),
                       .tensors = checkpoint.tensors().size(),
                       .notes = origin.notes,
                       .lost = origin.lost,
                       .warnings = origin.warnings};
  for (const SourceFile& file : origin.files) report.input_bytes += file.byte_size;

  Transaction transaction({.overwrite = options.save.overwrite, .sync = options.save.sync, .dry_run = options.dry_run},
                          file_system);
  std::optional<native::PinnedBase> base;
  if (!options.save.base.empty()) base.emplace(options.save.base, native::OpenCheckpoint(load));
  OwnInputs inputs(origin, destination);
  for (const auto& old :
       find_old_weights(destination, origin, options.shard_bytes.has_value(), inputs, report.warnings)) {
    if (base) base->require_not_among_files(old);
    give_up_old_file(old, destination, options, transaction);
  }

  for (const Unread& part : origin.unread)
    report.losses.push_back({LossKind::unread, text("{}: {}", printable(part.file), part.detail)});
  leave_out_module_attributes(checkpoint, format, report);
  settle_graph(checkpoint, format, options, report.losses);
  if (options.cast) cast_checkpoint(checkpoint, *options.cast, options.save, report, format);
  for (Loss& loss : format.check(checkpoint)) report.losses.push_back(std::move(loss));
  note_lost_devices(checkpoint, format, report.losses);
  refuse_losses(report.losses, options);

  if (destination.folder) {
    transaction.create_folder(*destination.folder);
    if (!origin.folder.empty()) copy_other_files(origin.folder, *destination.folder, transaction, report);
    if (options.cast && std::count(report.copied.begin(), report.copied.end(), "config.json") != 0)
      report.notes.emplace_back("\"config.json\" is copied as it is, so a dtype that it names is still the old one");
  }
  const NonFiniteWatch non_finite(checkpoint);
  const std::uint64_t copied_bytes = transaction.bytes_written();
  SaveReport saved = format.write(
      checkpoint, {transaction, destination.path, options.save, options.shard_bytes, destination.folder.has_value()});
  non_finite.warn(checkpoint, options.save.threads, report.warnings);
  inputs.require_spared_by(transaction);
  check_staged_output(transaction, checkpoint, format, output, options);
  report.entry = transaction.entry().string();
  report.removed = transaction.removals();
  native::SafeCommit{.open = load,
                     .threads = options.save.threads,
                     .input = &origin,
                     .base = base ? &*base : nullptr,
                     .may_take_over_folder = stands_for_folder(destination),
                     .may_rewrite_output = !options.check}
      .run(transaction, saved);

  report_dependents(saved, options, report);
  report.output_bytes = transaction.bytes_written() - copied_bytes;
  report.base = saved.base;
  if (!saved.why_standalone.empty()) report.notes.push_back("wrote a standalone file: " + saved.why_standalone);
  report.storage_rounding = saved.rounding;
  report.kept.insert(report.kept.end(), saved.kept.begin(), saved.kept.end());
  return report;
}

}  // namespace tensorctl
