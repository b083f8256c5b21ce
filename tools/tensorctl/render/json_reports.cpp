#include "render/json_reports.h"

namespace tensorctl::cli {
namespace {

void write_totals(JsonWriter& json, const Totals& totals) {
  json.member("tensors", totals.tensors);
  json.member("parameters", totals.parameters);
  json.member("bytes", totals.bytes);
}

void write_statistics(JsonWriter& json, const Statistics& statistics) {
  const auto if_any = [&](double number) { return statistics.finite == 0 ? std::nullopt : std::optional(number); };
  json.member("min", if_any(statistics.min));
  json.member("max", if_any(statistics.max));
  json.member("mean", if_any(statistics.mean));
  json.member("std", if_any(statistics.standard_deviation()));
  json.member("zeros", statistics.zeros);
  json.member("nans", statistics.nans);
  json.member("infinities", statistics.infinities);
  const Histogram& histogram = statistics.histogram;
  json.key("histogram").object([&] {
    json.member("start", histogram.start());
    json.member("bin_width", histogram.bin_width());
    json.member("counts", std::vector(histogram.counts.data(), histogram.counts.data() + histogram.bin_count));
  });
}

void write_tensor(JsonWriter& json, const TensorSummary& tensor) {
  json.member("name", tensor.name);
  json.member("dtype", to_string(tensor.dtype));
  json.member("shape", tensor.shape);
  json.member("storage", tensor.storage);
  json.member("bytes", tensor.bytes);
  if (tensor.role != Role::weights) json.member("role", to_string(tensor.role));
  if (tensor.is_tied) json.member("tied_to", tensor.shares);
  if (tensor.encoding.stored_dtype) json.member("stored_dtype", to_string(*tensor.encoding.stored_dtype));
  if (tensor.encoding.compressed) json.member("compressed", true);
  if (tensor.sparse) json.member("sparse", to_string(*tensor.sparse));
  if (tensor.slices) {
    json.key("indexed_slices").object([&] {
      json.member("count", tensor.slices->count);
      json.member("has_dense_shape", tensor.slices->has_dense_shape);
      json.member("device", tensor.slices->device);
    });
  }
  if (!tensor.xxh128.empty()) json.member("xxh128", tensor.xxh128);
  if (tensor.statistics) json.key("stats").object([&] { write_statistics(json, *tensor.statistics); });
}

void write_type(JsonWriter& json, std::string_view side, const std::optional<TensorType>& type) {
  if (!type) return json.key(side).null();
  json.key(side).object([&] {
    json.member("dtype", to_string(type->dtype));
    json.member("shape", type->shape);
  });
}

void write_non_finite(JsonWriter& json, const NonFiniteChanges& changes) {
  json.member("new_nans", changes.new_nans);
  json.member("new_infinities", changes.new_infinities);
  json.member("now_finite", changes.now_finite);
}

void write_totals(JsonWriter& json, const DiffTotals& totals) {
  json.member("compared_elements", totals.compared_elements);
  json.member("mismatched_elements", totals.mismatched_elements);
  json.member("measured_elements", totals.measured_elements);
  json.member("relative_l2", totals.relative_l2);
}

template <class Sums>
void write_roles(JsonWriter& json, const std::map<Role, Sums>& roles) {
  json.key("roles").object([&] {
    for (const auto& entry : roles) json.key(to_string(entry.first)).object([&] { write_totals(json, entry.second); });
  });
}

void write_tensor(JsonWriter& json, const TensorDiff& tensor) {
  json.member("name", tensor.name);
  json.member("status", to_string(tensor.status));
  if (tensor.is_allowed) json.member("allowed", true);
  if (tensor.role != Role::weights) json.member("role", to_string(tensor.role));
  if (tensor.new_name) json.member("new_name", *tensor.new_name);
  json.member("mismatched", tensor.mismatched);
  json.member("max_abs", tensor.distance ? std::optional(tensor.distance->max_abs) : std::nullopt);
  if (tensor.distance) {
    json.member("max_abs_at", tensor.distance->max_abs_at);
    json.member("max_rel", tensor.distance->max_rel);
    json.member("max_rel_at", tensor.distance->max_rel_at);
    json.member("relative_l2", tensor.distance->relative_l2);
    json.member("cosine", tensor.distance->cosine);
    write_non_finite(json, tensor.non_finite);
  }
  write_type(json, "a", tensor.a);
  write_type(json, "b", tensor.b);
  if (!tensor.remark.empty()) json.member("remark", tensor.remark);
}

}  // namespace

void write_unread(JsonWriter& json, const std::vector<Unread>& parts) {
  json.objects("unread", parts, [&](const Unread& part) {
    json.member("file", part.file);
    json.member("detail", part.detail);
    json.member("bytes", part.byte_size == 0 ? std::nullopt : std::optional(part.byte_size));
  });
}

void write_members(JsonWriter& json, std::string_view code, const Error& error) {
  json.member("code", code);
  json.member("file", error.file());
  json.member("tensor", error.tensor());
  json.member("message", error.detail());
}

void write_members(JsonWriter& json, const InspectReport& report) {
  json.member("format", report.format);
  json.member("file_bytes", report.file_bytes);
  json.member("parameters", report.parameters);
  json.member("bytes", report.bytes);
  json.member("bytes_saved_by_sharing", report.bytes_saved_by_sharing);
  json.member("unused_bytes", report.unused_bytes);
  json.member("storages", report.storage_count);
  json.key("dtypes").object([&] {
    for (const auto& entry : report.dtypes)
      json.key(to_string(entry.first)).object([&] { write_totals(json, entry.second); });
  });
  write_roles(json, report.roles);
  write_unread(json, report.unread);
  if (!report.fingerprint.empty()) json.member("fingerprint", report.fingerprint);
  json.objects("tensors", report.tensors, [&](const TensorSummary& tensor) { write_tensor(json, tensor); });
  json.member("metadata", report.metadata.is_null() ? Value(Map{}) : report.metadata);
  if (report.graph) {
    json.key("graph").object([&] {
      json.member("nodes", report.graph->nodes);
      json.key("ops").object([&] {
        for (const auto& [op, count] : report.graph->ops) json.member(op, count);
      });
    });
  } else {
    json.key("graph").null();
  }
  json.objects("bases", report.bases, [&](const BaseLink& base) {
    json.member("path", base.path);
    json.member("format", base.format.empty() ? std::nullopt : std::optional(base.format));
    json.member("files", base.files);
  });
  json.member("globals", report.globals);
  json.member("notes", report.notes);
}

void write_members(JsonWriter& json, const Module& module) {
  json.member("name", module.name);
  write_totals(json, module.totals);
  if (!module.children.empty())
    json.objects("children", module.children, [&](const Module& child) { write_members(json, child); });
}

void write_members(JsonWriter& json, const DiffReport& report, bool lists_matches) {
  json.member("equal", report.equal);
  json.member("verdict", to_string(report.verdict));
  write_unread(json, report.unread);
  write_non_finite(json, report.non_finite);
  json.member("matching", report.matching);
  json.member("matching_max_abs", report.matching_max_abs);
  json.member("compared_elements", report.compared_elements);
  json.member("mismatched_elements", report.mismatched_elements);
  json.member("relative_l2", report.relative_l2);
  write_roles(json, report.roles);
  if (const std::optional<Rename>& rename = report.suggested_rename)
    json.member("suggested_rename", rename->pattern + "=" + rename->text);
  json.objects("tensors", report.tensors, [&](const TensorDiff& tensor) { write_tensor(json, tensor); });
  if (lists_matches) {
    json.objects("matches", report.matches, [&](const TensorMatch& match) {
      json.member("a", match.a);
      json.member("b", match.b);
      json.member("transposed", match.is_transposed);
    });
  }
  json.member("graph", report.graph_changes);
  json.member("sharing", report.sharing_changes);
  json.member("metadata", report.metadata_changes);
  json.member("notes", report.notes);
}

}  // namespace tensorctl::cli
