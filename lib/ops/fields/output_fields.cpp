// The fields of a conversion and of a save.
#include <algorithm>

#include "ops/fields/shared_fields.h"

namespace tensorctl {
namespace {

void write_rounding(FieldSink& sink, std::string_view name, std::optional<DType> dtype, const Rounding& rounding) {
  if (!dtype) return sink.field(name, std::nullopt);
  sink.record(name, "Rounding", [&] {
    sink.field("dtype", *dtype);
    sink.field("tensors", rounding.tensors);
    sink.field("max_abs", rounding.max_abs);
    sink.field("max_abs_tensor", rounding.max_abs == 0 ? std::nullopt : std::optional(rounding.max_abs_tensor));
    sink.field("relative_l2", rounding.relative_l2);
    sink.field("flushed_to_zero", rounding.flushed_to_zero);
  });
}

template <class Explained>
void write_reasons(FieldSink& sink, std::string_view name, const std::vector<Explained>& tensors) {
  sink.rows(name, "Reason", tensors, [&](const Explained& tensor) {
    sink.field("name", tensor.name);
    sink.field("reason", tensor.reason);
  });
}

}  // namespace

bool is_checked(const ConvertReport& report, const ConvertOptions& options) {
  const auto is_unread = [](const Loss& loss) { return loss.kind == LossKind::unread || loss.kind == LossKind::files; };
  return options.check && !options.dry_run && std::none_of(report.losses.begin(), report.losses.end(), is_unread);
}

void write_fields(FieldSink& sink, const ConvertReport& report, const ConvertOptions& options) {
  sink.field("input_format", report.input_format);
  sink.field("input_bytes", report.input_bytes);
  sink.field("entry", report.entry);
  sink.field("output_format", report.output_format);
  sink.field("output_bytes", report.output_bytes);
  sink.field("base", unless_empty(report.base));
  sink.field("tensors", report.tensors);
  sink.field("dry_run", options.dry_run);
  sink.field("checked", is_checked(report, options));
  sink.rows("losses", "Loss", report.losses, [&](const Loss& loss) {
    sink.field("kind", loss.kind);
    sink.field("detail", loss.detail);
  });
  write_rounding(sink, "cast", options.cast, report.cast_rounding);
  write_rounding(sink, "store_as", options.save.store_as, report.storage_rounding);
  write_reasons(sink, "kept", report.kept);
  write_reasons(sink, "lost", report.lost);
  sink.field("components", report.components);
  sink.field("config_changes", report.config_changes);
  sink.field("copied", report.copied);
  sink.field("removed", report.removed);
  sink.field("made_standalone", report.made_standalone);
  sink.field("notes", report.notes);
  sink.field("warnings", report.warnings);
}

void write_fields(FieldSink& sink, const SaveReport& report, std::optional<DType> store_as) {
  sink.field("tensors", report.tensors);
  sink.field("file_bytes", report.file_bytes);
  write_rounding(sink, "store_as", store_as, report.rounding);
  write_reasons(sink, "kept", report.kept);
  sink.field("base", unless_empty(report.base));
  sink.field("why_standalone", unless_empty(report.why_standalone));
  sink.field("made_standalone", report.made_standalone);
  sink.field("warnings", report.warnings);
}

}  // namespace tensorctl
