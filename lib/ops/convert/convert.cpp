// The steps of a conversion, in their order. All files are staged in one transaction, and nothing on disk changes
// before its commit.
#include "tensorctl/convert.h"

#include <algorithm>

#include "catalog/folder/part_names.h"
#include "catalog/open.h"
#include "core/fail.h"
#include "native/write/safe_commit.h"
#include "ops/convert/conversion.h"
#include "ops/convert/folder_plan.h"
#include "ops/convert/format_fit.h"
#include "ops/convert/old_weights.h"
#include "ops/folder/file_copier.h"

namespace tensorctl {
namespace {

class Conversion {
 public:
  Conversion(const Location& output, const ConvertOptions& options)
      : output_(output),
        options_(options),
        transaction_(output.store()->begin({.overwrite = options.save.overwrite,
                                            .sync = options.save.sync,
                                            .dry_run = options.dry_run,
                                            .will_preview = options.check})) {}

  ConvertReport run(Checkpoint checkpoint) && {
    report_.input_format = checkpoint.origin.format;
    plan_folder(std::move(checkpoint), output_, options_, plan_, report_);
    for (WeightsOutput& weights : plan_.weights) {
      weights.prepare(*transaction_, cast_error_);
      weights.add_to(report_);
    }
    refuse_losses(report_.losses, options_);
    write_files();
    require_inputs_spared();
    commit();
    return std::move(report_);
  }

 private:
  /// The file that is staged last goes into place last, and until then the folder does not open. That is the main part,
  /// or else the index of a pipeline.
  void write_files() {
    const Location to = plan_.to.value_or(Location());
    FileCopier copier(plan_.from, to, *transaction_, options_, report_);
    const bool ends_with_index =
        !plan_.weights.back().name().empty() && std::erase(plan_.companions, pipeline_index_name) != 0;
    for (const std::string& name : plan_.companions) {
      const auto config = plan_.configs.find(name);
      config != plan_.configs.end() ? copier.write_config(name, config->second) : copier.copy_companion(name);
    }
    for (const auto& [name, source] : plan_.new_companions) copier.copy_new_companion(name, source);
    refuse_losses(report_.losses, options_);
    for (const std::string& name : plan_.training_state) copier.copy_weights(name);
    for (WeightsOutput& weights : plan_.weights) weights.write(*transaction_, cast_error_);
    if (ends_with_index) copier.copy_as_entry(std::string(pipeline_index_name));
    refuse_losses(report_.losses, options_);
  }

  void require_inputs_spared() {
    const std::vector<Location> listed = transaction_->old_files();
    if (listed.empty()) return;
    FileSet old_files;
    for (const Location& old : listed) old_files.add(old);
    for (WeightsOutput& weights : plan_.weights) weights.require_inputs_spared(old_files);
  }

  void commit() {
    WeightsOutput& last = plan_.weights.back();
    const bool has_main = last.name().empty();
    report_.output_format = last.destination().format->name;
    report_.entry = has_main ? transaction_->entry().label() : output_.label();
    report_.removed = transaction_->removals();
    const std::uint64_t bytes_staged = transaction_->bytes_written();
    SaveReport of_index;
    SaveReport& saved = has_main ? last.saved() : of_index;
    native::SafeCommit{.opener = catalog_opener,
                       .threads = options_.save.threads,
                       .input = &last.checkpoint().origin,
                       .base = has_main ? last.base() : nullptr,
                       .may_take_over_folder = stands_for_folder(last.destination()),
                       .may_rewrite_output = !options_.check}
        .run(*transaction_, saved);

    for (WeightsOutput& weights : plan_.weights) {
      weights.add_to(report_);
      const std::string& why = weights.saved().why_standalone;
      if (!why.empty())
        report_.notes.push_back(
            text("wrote a standalone file{}: {}", weights.name().empty() ? "" : " for " + quote(weights.name()), why));
    }
    // The commit may have rewritten the output to stand alone.
    report_.output_bytes += transaction_->bytes_written() - bytes_staged;
    report_.base = last.saved().base;
    const std::uint64_t cast_tensors = report_.cast_rounding.tensors;
    report_.cast_rounding = cast_error_.report();
    report_.cast_rounding.tensors = cast_tensors;
    report_.made_standalone = saved.made_standalone;
    report_.warnings.insert(report_.warnings.end(), saved.warnings.begin(), saved.warnings.end());
    for (const std::string& file : saved.made_standalone) {
      report_.notes.push_back(text("{} needs the old output as its base, so it {} rewritten to stand alone",
                                   quote(file), options_.dry_run ? "would be" : "was"));
    }
  }

  const Location& output_;
  const ConvertOptions& options_;
  std::unique_ptr<Transaction> transaction_;
  FolderPlan plan_;
  RoundingTotal cast_error_;
  ConvertReport report_;
};

}  // namespace

std::optional<DType> dtype_to_compute(const ConvertOptions& options) {
  if (!options.cast) return std::nullopt;
  const bool is_16_bits = options.cast == DType::f16 || options.cast == DType::bf16;
  const bool is_usual = options.save.rounding == RoundingMode::nearest_even && options.save.keep_precision.empty();
  return is_16_bits && is_usual ? *options.cast : DType::f32;
}

ConvertReport convert(Checkpoint checkpoint, const Location& output, const ConvertOptions& options) {
  return Conversion(output, options).run(std::move(checkpoint));
}

ConvertReport convert(Checkpoint checkpoint, const std::filesystem::path& output, const ConvertOptions& options) {
  if (output.empty()) fail(ErrorCode::invalid_argument, "the output path is empty");
  return convert(std::move(checkpoint), locate(output), options);
}

}  // namespace tensorctl
