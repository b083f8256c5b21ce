// The steps that each checkpoint of a conversion takes, in their order.
#include "ops/convert/weights_output.h"

#include <algorithm>

#include "catalog/open.h"
#include "catalog/weights_names.h"
#include "core/fail.h"
#include "ops/convert/format_fit.h"
#include "ops/convert/non_finite.h"
#include "ops/convert/old_weights.h"
#include "ops/convert/read_back.h"
#include "ops/edit/cast.h"
#include "ops/edit/metadata_paths.h"
#include "ops/edit/module_attributes.h"
#include "ops/edit/salvage.h"
#include "ops/folder/file_copier.h"

namespace tensorctl {

WeightsOutput::WeightsOutput(std::string name, Checkpoint checkpoint, Location output, ConvertOptions options)
    : name_(std::move(name)),
      checkpoint_(std::move(checkpoint)),
      output_(std::move(output)),
      options_(std::move(options)),
      destination_(choose_destination(origin_, output_, options_)) {}

void WeightsOutput::prepare(Transaction& transaction, RoundingTotal& cast_error) {
  check_options(checkpoint_, format_, options_);
  settle_input();
  give_up_old_weights(transaction);
  leave_out_module_attributes(checkpoint_, format_, report_);
  settle_graph(checkpoint_, format_, options_, report_.losses);
  if (options_.cast) cast_meter_ = cast_checkpoint(checkpoint_, *options_.cast, options_.save, report_, format_);
  add_format_losses(checkpoint_, format_, report_.losses);
  report_.tensors = checkpoint_.tensors().size();
  // What has gone into a pipe cannot be taken back when a later value overflows.
  if (is_stream(destination_.file)) finish_cast(cast_error);
}

void WeightsOutput::settle_input() {
  if (options_.salvage) drop_damaged_tensors(checkpoint_, options_.save.threads);
  if (options_.strict && !origin_.lost.empty()) {
    in_tensor(origin_.lost.front().name,
              [&] { fail(ErrorCode::lossy, "it would be lost: {}", origin_.lost.front().reason); });
  }
  if (options_.strict && !origin_.warnings.empty()) fail(ErrorCode::lossy, "{}", origin_.warnings.front());
  report_ = {.notes = origin_.notes, .lost = origin_.lost, .warnings = origin_.warnings};
  for (const std::string& key : options_.unset) remove_setting(checkpoint_.metadata, key);
  for (const Setting& setting : options_.set) {
    std::string warning = apply_setting(checkpoint_.metadata, setting);
    if (!warning.empty()) report_.warnings.push_back(std::move(warning));
  }
  for (const SourceFile& file : origin_.files) report_.input_bytes += file.byte_size;
  for (const Unread& part : origin_.unread)
    report_.losses.push_back({LossKind::unread, text("{}: {}", printable(part.file), part.detail)});
}

void WeightsOutput::give_up_old_weights(Transaction& transaction) {
  if (!options_.save.base.empty()) base_.emplace(locate(options_.save.base), catalog_opener);
  const bool is_sharded = options_.shard_bytes.has_value();
  for (const Location& old : find_old_weights(destination_, origin_, is_sharded, inputs_, report_.warnings)) {
    if (base_) base_->require_not_among_files(old);
    if (options_.save.overwrite) {
      transaction.remove_on_commit(old.key());
    } else if (whole_name(old.name()) != destination_.file.name()) {
      in_file(old.label(), [] { fail(ErrorCode::exists, Remedy::remove, "it would be loaded instead of the output"); });
    } else {
      require_absent(old);
    }
  }
}

void WeightsOutput::finish_cast(RoundingTotal& cast_error) {
  if (cast_meter_) cast_meter_->finish(cast_error, name_.empty() ? "" : name_ + ".");
  cast_meter_.reset();
}

void WeightsOutput::write(Transaction& transaction, RoundingTotal& cast_error) {
  if (!is_stream(destination_.file)) create_folders(destination_.file.folder(), transaction);
  const std::uint64_t bytes_before = transaction.bytes_written();
  const NonFiniteWatch non_finite(checkpoint_);
  try {
    saved_ = format_.write(checkpoint_, {transaction, destination_.file.key(), options_.save, options_.shard_bytes,
                                         destination_.folder.has_value(), catalog_opener});
  } catch (const Error&) {
    if (cast_meter_) cast_meter_->explain_overflow();
    throw;
  }
  finish_cast(cast_error);
  if (options_.shard_bytes && destination_.file.name().starts_with("adapter_model.") &&
      is_index_name(transaction.entry().name())) {
    report_.warnings.emplace_back("PEFT does not load an adapter that is in shards");
  }
  non_finite.warn(checkpoint_, options_.save.threads, report_.warnings);
  report_.output_bytes = transaction.bytes_written() - bytes_before;
  check_staged_output(transaction);
}

void WeightsOutput::check_staged_output(Transaction& transaction) {
  // The native writer holds itself to the limits. Other outputs get those that their input was loaded with.
  const Limits limits = origin_.files.empty() ? Limits() : origin_.limits;
  if (!format_.holds_everything && may_pass_limits(checkpoint_, limits)) {
    if (const auto written = transaction.preview()) require_within_limits(*written, output_, limits);
  }
  if (options_.check && !options_.dry_run) {
    const std::optional<Location> written = transaction.preview();
    if (!written) fail(ErrorCode::io, "a check needs links to read a set of files back, and cannot make them here");
    read_back(*written, output_, checkpoint_, options_.save);
  } else if (checkpoint_.graph && !format_.holds_everything) {
    // Fields that we do not decode are passed on as they came, and may be malformed.
    if (const auto written = transaction.preview()) require_it_opens(*written, output_, checkpoint_.tensors().size());
  }
}

void WeightsOutput::add_to(ConvertReport& whole) {
  const std::string label = name_.empty() ? "" : printable(name_) + ": ";
  const std::string prefix = name_.empty() ? "" : name_ + ".";
  ConvertReport own = std::exchange(report_, {});
  whole.tensors += own.tensors;
  whole.input_bytes += own.input_bytes;
  whole.output_bytes += own.output_bytes;
  whole.cast_rounding.tensors += own.cast_rounding.tensors;
  for (const Loss& loss : own.losses) whole.losses.push_back({loss.kind, label + loss.detail});
  for (const std::string& note : own.notes) whole.notes.push_back(label + note);
  for (const std::string& warning : own.warnings) whole.warnings.push_back(label + warning);
  for (const LostTensor& lost : own.lost) whole.lost.push_back({prefix + lost.name, lost.reason});
  for (const auto* tensors : {&own.kept, &saved_.kept}) {
    for (const KeptTensor& kept : *tensors) whole.kept.push_back({prefix + kept.name, kept.reason});
  }
  saved_.kept.clear();

  // The sums behind the writer's figure are gone, so that of several parts is the largest of theirs.
  const Rounding stored = std::exchange(saved_.rounding, {});
  Rounding& total = whole.storage_rounding;
  total.tensors += stored.tensors;
  total.flushed_to_zero += stored.flushed_to_zero;
  total.relative_l2 = std::max(total.relative_l2, stored.relative_l2);
  if (stored.max_abs > total.max_abs) total.max_abs_tensor = prefix + stored.max_abs_tensor;
  total.max_abs = std::max(total.max_abs, stored.max_abs);
}

}  // namespace tensorctl
