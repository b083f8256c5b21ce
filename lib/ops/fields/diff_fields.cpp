// The fields of a diff.
#include "ops/fields/shared_fields.h"

namespace tensorctl {
namespace {

void write_type(FieldSink& sink, const TensorType& type) {
  sink.field("dtype", type.dtype);
  sink.shape("shape", type.shape);
}

void write_non_finite(FieldSink& sink, const NonFiniteChanges& changes, bool is_shown) {
  sink.field_if(is_shown, "new_nans", changes.new_nans);
  sink.field_if(is_shown, "new_infinities", changes.new_infinities);
  sink.field_if(is_shown, "now_finite", changes.now_finite);
}

void write_diff_totals(FieldSink& sink, const DiffTotals& totals) {
  sink.field("compared_elements", totals.compared_elements);
  sink.field("mismatched_elements", totals.mismatched_elements);
  sink.field("measured_elements", totals.measured_elements);
  sink.field("relative_l2", totals.relative_l2);
}

void write_distance(FieldSink& sink, const std::optional<Distance>& distance) {
  const auto measure = [&](std::string_view name, double Distance::*member) {
    distance ? sink.field(name, (*distance).*member) : sink.field_if(member == &Distance::max_abs, name, std::nullopt);
  };
  const auto place = [&](std::string_view name, Shape Distance::*member) {
    distance ? sink.shape(name, (*distance).*member) : sink.field_if(false, name, std::nullopt);
  };
  measure("max_abs", &Distance::max_abs);
  place("max_abs_at", &Distance::max_abs_at);
  measure("max_rel", &Distance::max_rel);
  place("max_rel_at", &Distance::max_rel_at);
  measure("relative_l2", &Distance::relative_l2);
  measure("cosine", &Distance::cosine);
}

void write_difference(FieldSink& sink, const TensorDiff& tensor) {
  sink.field("name", tensor.name);
  sink.field("status", tensor.status);
  sink.field_if(tensor.is_allowed, "allowed", tensor.is_allowed);
  sink.field_if(tensor.role != Role::weights, "role", tensor.role);
  sink.field_if(tensor.new_name.has_value(), "new_name", tensor.new_name);
  sink.field("mismatched", tensor.mismatched);
  write_distance(sink, tensor.distance);
  write_non_finite(sink, tensor.non_finite, tensor.distance.has_value());
  write_if_set(sink, "a", "TensorType", tensor.a, true, write_type);
  write_if_set(sink, "b", "TensorType", tensor.b, true, write_type);
  sink.field_if(!tensor.remark.empty(), "remark", tensor.remark);
}

}  // namespace

void write_fields(FieldSink& sink, const DiffReport& report, bool lists_matches) {
  sink.field("equal", report.equal);
  sink.field("verdict", report.verdict);
  write_unread(sink, report.unread);
  write_non_finite(sink, report.non_finite, true);
  sink.field("matching", report.matching);
  sink.field("matching_max_abs", report.matching_max_abs);
  sink.field("compared_elements", report.compared_elements);
  sink.field("mismatched_elements", report.mismatched_elements);
  sink.field("relative_l2", report.relative_l2);
  write_table(sink, "roles", "DiffTotals", report.roles, write_diff_totals);
  const std::optional<Rename>& rename = report.suggested_rename;
  sink.field_if(rename.has_value(), "suggested_rename",
                rename ? std::optional(rename->pattern + "=" + rename->text) : std::nullopt);
  sink.field_if(report.suggests_dequantizing, "suggests_dequantizing", report.suggests_dequantizing);
  sink.rows("tensors", "TensorDiff", report.tensors, [&](const TensorDiff& each) { write_difference(sink, each); });
  if (lists_matches) {
    sink.rows("matches", "TensorMatch", report.matches, [&](const TensorMatch& match) {
      sink.field("a", match.a);
      sink.field("b", match.b);
      sink.field("transposed", match.is_transposed);
    });
  }
  sink.field("graph", report.graph_changes);
  sink.field("sharing", report.sharing_changes);
  sink.field("metadata", report.metadata_changes);
  sink.field("files", report.file_changes);
  sink.field("not_compared", report.not_compared);
  sink.field("notes", report.notes);
}

}  // namespace tensorctl
