// The fields of a run's log, and of pruning it.
#include "ops/fields/shared_fields.h"

namespace tensorctl {

void write_fields(FieldSink& sink, const LogReport& report) {
  write_if_set(sink, "first_bad", "BadStep", report.first_bad(), true, [](FieldSink& fields, const LoggedStep& bad) {
    fields.field("step", bad.step);
    fields.field("path", bad.path);
    fields.field("layers", bad.bad_layers);
    fields.field("problem", unless_empty(bad.problem));
  });
  sink.rows("steps", "LoggedStep", report.steps, [&](const LoggedStep& step) {
    sink.field("step", step.step);
    sink.field("path", step.path);
    sink.field("bytes", step.byte_size);
    sink.key("metrics");
    sink.group(FieldSink::Group::table, {}, [&] {
      for (const auto& metric : step.metrics) sink.field(metric.first, metric.second);
    });
    sink.field("compared_with", unless_empty(step.compared_with));
    sink.field("relative_l2", step.relative_l2);
    sink.field("nonfinite", step.non_finite);
    sink.field("problem", unless_empty(step.problem));
    write_unread(sink, step.unread);
    sink.rows("layers", "LayerDrift", step.layers, [&](const LayerDrift& layer) {
      sink.field("name", layer.name);
      sink.field("relative_l2", layer.relative_l2);
      sink.field("nonfinite", layer.non_finite);
    });
  });
}

void write_fields(FieldSink& sink, const PruneReport& report) {
  sink.field("dry_run", report.is_dry_run);
  sink.rows("kept", "KeptStep", report.kept, [&](const KeptStep& step) {
    sink.field("path", step.path);
    sink.field("reason", step.reason);
  });
  sink.field("removed", report.removed);
  sink.field("removed_bytes", report.removed_bytes);
  sink.field("made_standalone", report.made_standalone);
}

}  // namespace tensorctl
