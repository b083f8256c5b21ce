// One checkpoint on its way into the files of a conversion: the main part, or a component.
#pragma once

#include <optional>

#include "native/write/pinned_base.h"
#include "numeric/rounding.h"
#include "ops/convert/own_inputs.h"
#include "ops/edit/cast_meter.h"

namespace tensorctl {

class WeightsOutput {
 public:
  /// `name` is that of a component, and empty for the main part. Throws Error: invalid_argument.
  WeightsOutput(std::string name, Checkpoint checkpoint, Location output, ConvertOptions options);
  WeightsOutput(const WeightsOutput&) = delete;
  WeightsOutput& operator=(const WeightsOutput&) = delete;
  ~WeightsOutput() = default;

  /// Edits the checkpoint for the format, finds the losses, and gives up the old weights. Writes nothing.
  void prepare(Transaction& transaction, RoundingTotal& cast_error);
  /// Stages the files, and checks them.
  void write(Transaction& transaction, RoundingTotal& cast_error);
  /// Throws Error (invalid_argument) if one of its inputs is among the files that the commit removes or replaces.
  void require_inputs_spared(const FileSet& old_files) { inputs_.require_not_among(old_files); }
  /// Moves what has been found so far into the report of the whole conversion.
  void add_to(ConvertReport& whole);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const Checkpoint& checkpoint() const { return checkpoint_; }
  [[nodiscard]] const Destination& destination() const { return destination_; }
  [[nodiscard]] const native::PinnedBase* base() const { return base_ ? &*base_ : nullptr; }
  [[nodiscard]] SaveReport& saved() { return saved_; }

 private:
  void settle_input();
  void give_up_old_weights(Transaction& transaction);
  void finish_cast(RoundingTotal& cast_error);
  void check_staged_output(Transaction& transaction);

  std::string name_;
  Checkpoint checkpoint_;
  const Origin& origin_ = checkpoint_.origin;
  Location output_;
  ConvertOptions options_;
  Destination destination_;
  const OutputFormat& format_ = *destination_.format;
  OwnInputs inputs_{origin_, destination_};
  std::optional<native::PinnedBase> base_;
  std::optional<CastMeter> cast_meter_;
  SaveReport saved_;
  ConvertReport report_;
};

}  // namespace tensorctl
