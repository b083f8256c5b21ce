// The steps of a conversion, in their order. Nothing on disk changes before the last.
#include "tensorctl/convert.h"

#include <algorithm>
#include <optional>

#include "catalog/open.h"
#include "catalog/weights_names.h"
#include "core/fail.h"
#include "io/origin_places.h"
#include "native/write/safe_commit.h"
#include "ops/convert/conversion.h"
#include "ops/convert/destination.h"
#include "ops/convert/format_fit.h"
#include "ops/convert/non_finite.h"
#include "ops/convert/old_weights.h"
#include "ops/convert/read_back.h"
#include "ops/edit/cast.h"
#include "ops/edit/metadata_paths.h"
#include "ops/edit/module_attributes.h"
#include "ops/edit/salvage.h"

namespace tensorctl {
namespace {

class Conversion {
 public:
  Conversion(Checkpoint checkpoint, const Location& output, const ConvertOptions& options)
      : checkpoint_(std::move(checkpoint)),
        output_(output),
        options_(options),
        destination_(choose_destination(origin_, output, options)),
        transaction_(output.store()->begin(
            {.overwrite = options.save.overwrite, .sync = options.save.sync, .dry_run = options.dry_run})) {}

  ConvertReport run() && {
    check_options(checkpoint_, format_, options_);
    check_destination(destination_, options_);
    settle_input();
    give_up_old_weights();
    edit_for_format();
    copy_companions();
    write_weights();
    check_staged_output();
    commit();
    return std::move(report_);
  }

 private:
  void settle_input() {
    if (options_.salvage) drop_damaged_tensors(checkpoint_, options_.save.threads);
    if (options_.strict && !origin_.lost.empty()) {
      in_tensor(origin_.lost.front().name,
                [&] { fail(ErrorCode::lossy, "it would be lost: {}", origin_.lost.front().reason); });
    }
    if (options_.strict && !origin_.warnings.empty()) fail(ErrorCode::lossy, "{}", origin_.warnings.front());
    for (const Setting& setting : options_.set) apply_setting(checkpoint_.metadata, setting);
    report_ = {.input_format = origin_.format,
               .output_format = std::string(format_.name),
               .tensors = checkpoint_.tensors().size(),
               .notes = origin_.notes,
               .lost = origin_.lost,
               .warnings = origin_.warnings};
    for (const SourceFile& file : origin_.files) report_.input_bytes += file.byte_size;
    for (const Unread& part : origin_.unread)
      report_.losses.push_back({LossKind::unread, text("{}: {}", printable(part.file), part.detail)});
  }

  void give_up_old_weights() {
    if (!options_.save.base.empty()) base_.emplace(locate(options_.save.base), catalog_opener);
    const bool is_sharded = options_.shard_bytes.has_value();
    for (const Location& old : find_old_weights(destination_, origin_, is_sharded, inputs_, report_.warnings)) {
      if (base_) base_->require_not_among_files(old);
      if (options_.save.overwrite) {
        transaction_->remove_on_commit(old.key());
      } else if (whole_name(old.name()) != destination_.file.name()) {
        in_file(old.label(),
                [] { fail(ErrorCode::exists, Remedy::remove, "it would be loaded instead of the output"); });
      } else {
        require_absent(old);
      }
    }
  }

  void edit_for_format() {
    leave_out_module_attributes(checkpoint_, format_, report_);
    settle_graph(checkpoint_, format_, options_, report_.losses);
    if (options_.cast) cast_meter_ = cast_checkpoint(checkpoint_, *options_.cast, options_.save, report_, format_);
    add_format_losses(checkpoint_, format_, report_.losses);
    refuse_losses(report_.losses, options_);
    // What has gone into a pipe cannot be taken back when a later value overflows.
    if (is_stream(destination_.file)) finish_cast();
  }

  void finish_cast() {
    if (!cast_meter_) return;
    const std::uint64_t tensors = report_.cast_rounding.tensors;
    report_.cast_rounding = cast_meter_->finish();
    report_.cast_rounding.tensors = tensors;
    cast_meter_.reset();
  }

  void copy_companions() {
    if (!destination_.folder) return;
    transaction_->create_folder(destination_.folder->key());
    if (!origin_.folder.empty()) copy_other_files(folder_of(origin_), *destination_.folder, *transaction_, report_);
    if (options_.cast && std::count(report_.copied.begin(), report_.copied.end(), "config.json") != 0)
      report_.notes.emplace_back("\"config.json\" is copied as it is, so a dtype that it names is still the old one");
    copied_bytes_ = transaction_->bytes_written();
  }

  void write_weights() {
    const NonFiniteWatch non_finite(checkpoint_);
    try {
      saved_ = format_.write(checkpoint_, {*transaction_, destination_.file.key(), options_.save, options_.shard_bytes,
                                           destination_.folder.has_value(), catalog_opener});
    } catch (const Error&) {
      if (cast_meter_) cast_meter_->explain_overflow();
      throw;
    }
    finish_cast();
    non_finite.warn(checkpoint_, options_.save.threads, report_.warnings);
    inputs_.require_spared_by(*transaction_);
  }

  void check_staged_output() {
    // The native writer holds itself to the limits. Other outputs get those that their input was loaded with.
    const Limits limits = origin_.files.empty() ? Limits() : origin_.limits;
    if (!format_.holds_everything && may_pass_limits(checkpoint_, limits)) {
      if (const auto written = transaction_->preview()) require_within_limits(*written, output_, limits);
    }
    if (options_.check && !options_.dry_run) {
      const std::optional<Location> written = transaction_->preview();
      if (!written) fail(ErrorCode::io, "a check needs links to read a set of files back, and cannot make them here");
      read_back(*written, output_, checkpoint_, options_.save);
    } else if (checkpoint_.graph && !format_.holds_everything) {
      // Fields that we do not decode are passed on as they came, and may be malformed.
      if (const auto written = transaction_->preview())
        require_it_opens(*written, output_, checkpoint_.tensors().size());
    }
  }

  void commit() {
    report_.entry = transaction_->entry().label();
    report_.removed = transaction_->removals();
    native::SafeCommit{.opener = catalog_opener,
                       .threads = options_.save.threads,
                       .input = &origin_,
                       .base = base_ ? &*base_ : nullptr,
                       .may_take_over_folder = stands_for_folder(destination_),
                       .may_rewrite_output = !options_.check}
        .run(*transaction_, saved_);

    report_.made_standalone = saved_.made_standalone;
    report_.warnings.insert(report_.warnings.end(), saved_.warnings.begin(), saved_.warnings.end());
    for (const std::string& file : saved_.made_standalone) {
      report_.notes.push_back(text("{} needs the old output as its base, so it {} rewritten to stand alone",
                                   quote(file), options_.dry_run ? "would be" : "was"));
    }
    report_.output_bytes = transaction_->bytes_written() - copied_bytes_;
    report_.base = saved_.base;
    if (!saved_.why_standalone.empty()) report_.notes.push_back("wrote a standalone file: " + saved_.why_standalone);
    report_.storage_rounding = saved_.rounding;
    report_.kept.insert(report_.kept.end(), saved_.kept.begin(), saved_.kept.end());
  }

  Checkpoint checkpoint_;
  const Origin& origin_ = checkpoint_.origin;
  const Location& output_;
  const ConvertOptions& options_;
  Destination destination_;
  const OutputFormat& format_ = *destination_.format;
  OwnInputs inputs_{origin_, destination_};
  std::unique_ptr<Transaction> transaction_;
  std::optional<native::PinnedBase> base_;
  std::optional<CastMeter> cast_meter_;
  std::uint64_t copied_bytes_ = 0;
  SaveReport saved_;
  ConvertReport report_;
};

}  // namespace

ConvertReport convert(Checkpoint checkpoint, const Location& output, const ConvertOptions& options) {
  return Conversion(std::move(checkpoint), output, options).run();
}

ConvertReport convert(Checkpoint checkpoint, const std::filesystem::path& output, const ConvertOptions& options) {
  if (output.empty()) fail(ErrorCode::invalid_argument, "the output path is empty");
  return convert(std::move(checkpoint), locate(output), options);
}

}  // namespace tensorctl
