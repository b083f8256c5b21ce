// The fields of an inspection, of its tree of modules, and of an excerpt.
#include "ops/fields/shared_fields.h"

namespace tensorctl {
namespace {

void write_totals(FieldSink& sink, const Totals& totals) {
  sink.field("tensors", totals.tensors);
  sink.field("parameters", totals.parameters);
  sink.field("bytes", totals.bytes);
}

void write_statistics(FieldSink& sink, const Statistics& statistics) {
  const auto if_any = [&](double number) { return statistics.finite == 0 ? std::nullopt : std::optional(number); };
  sink.field("min", if_any(statistics.min));
  sink.field("max", if_any(statistics.max));
  sink.field("mean", if_any(statistics.mean));
  sink.field("std", if_any(statistics.standard_deviation()));
  sink.field("finite", statistics.finite);
  sink.field("zeros", statistics.zeros);
  sink.field("nans", statistics.nans);
  sink.field("infinities", statistics.infinities);
  const Histogram& histogram = statistics.histogram;
  sink.record("histogram", "Histogram", [&] {
    sink.field("start", histogram.start());
    sink.field("bin_width", histogram.bin_width());
    sink.field("counts", std::vector(histogram.counts.data(), histogram.counts.data() + histogram.bin_count));
  });
}

void write_slices(FieldSink& sink, const SlicesSummary& slices) {
  sink.field("count", slices.count);
  sink.field("has_dense_shape", slices.has_dense_shape);
  sink.field("device", slices.device);
}

void write_summary(FieldSink& sink, const TensorSummary& tensor) {
  sink.field("name", tensor.name);
  sink.field("dtype", tensor.dtype);
  sink.shape("shape", tensor.shape);
  sink.field("storage", tensor.storage);
  sink.field("bytes", tensor.bytes);
  sink.field_if(tensor.role != Role::weights, "role", tensor.role);
  sink.field_if(tensor.is_tied, "tied_to", tensor.is_tied ? tensor.shares : std::nullopt);
  sink.field_if(tensor.encoding.stored_dtype.has_value(), "stored_dtype", tensor.encoding.stored_dtype);
  sink.field_if(tensor.encoding.compressed, "compressed", tensor.encoding.compressed);
  sink.field_if(tensor.sparse.has_value(), "sparse", tensor.sparse);
  write_if_set(sink, "indexed_slices", "IndexedSlices", tensor.slices, false, write_slices);
  sink.field_if(!tensor.xxh128.empty(), "xxh128", unless_empty(tensor.xxh128));
  write_if_set(sink, "stats", "Statistics", tensor.statistics, false, write_statistics);
}

void write_graph(FieldSink& sink, const GraphSummary& graph) {
  sink.field("nodes", graph.nodes);
  sink.key("ops");
  sink.group(FieldSink::Group::table, {}, [&] {
    for (const auto& [op, count] : graph.ops) sink.field(op, count);
  });
  sink.field("inputs", graph.inputs);
  sink.field("outputs", graph.outputs);
}

void write_quantization(FieldSink& sink, const QuantizationSummary& summary) {
  sink.field("parameters", summary.problem.empty() ? std::optional(summary.parameters) : std::nullopt);
  sink.rows("groups", "QuantizedGroup", summary.groups, [&](const QuantizedGroup& group) {
    sink.field("scheme", group.scheme);
    sink.field("codes", group.codes);
    sink.field("weights", group.weights);
    sink.field("parameters", group.parameters);
    sink.field("bytes", group.bytes);
    sink.field("bits_per_weight", group.bits_per_weight());
  });
  sink.field("problem", unless_empty(summary.problem));
}

void write_facts(FieldSink& sink, const ConfigFacts& facts) {
  if (facts.empty() && !sink.wants_every_field()) return;
  sink.key("config");
  sink.group(FieldSink::Group::table, {}, [&] {
    for (const auto& [name, value] : facts) sink.field(name, value);
  });
}

void write_part(FieldSink& sink, const PartSummary& part) {
  std::uint64_t bytes = 0;
  for (const FileSummary& file : part.files) bytes += file.bytes;
  sink.field("name", part.name);
  sink.field("role", part.role);
  sink.field("bytes", bytes);
  sink.field("format", unless_empty(part.format));
  write_table(sink, "dtypes", "Totals", part.dtypes, write_totals);
  write_facts(sink, part.config);
  sink.field_if(!part.fingerprint.empty(), "fingerprint", unless_empty(part.fingerprint));
  sink.field_if(!part.metadata_xxh128.empty(), "metadata_xxh128", unless_empty(part.metadata_xxh128));
  sink.field_if(!part.problem.empty(), "problem", unless_empty(part.problem));
  sink.rows("files", "FileInfo", part.files, [&](const FileSummary& file) {
    sink.field("name", file.name);
    sink.field("bytes", file.bytes);
    sink.field_if(!file.xxh128.empty(), "xxh128", unless_empty(file.xxh128));
  });
}

/// As nested lists.
void write_values(FieldSink& sink, const Excerpt& excerpt, std::size_t axis, std::size_t& next) {
  if (axis == excerpt.shape.size()) return sink.tree(excerpt.values[next++]);
  sink.group(FieldSink::Group::list, {}, [&] {
    for (std::int64_t index = 0; index < excerpt.taken[axis]; ++index) write_values(sink, excerpt, axis + 1, next);
  });
}

}  // namespace

void write_fields(FieldSink& sink, const InspectReport& report) {
  sink.field("format", report.format);
  sink.field("file_count", report.file_count);
  sink.field("file_bytes", report.file_bytes);
  sink.field("parameters", report.parameters);
  sink.field("bytes", report.bytes);
  sink.field("bytes_saved_by_sharing", report.bytes_saved_by_sharing);
  sink.field("unused_bytes", report.unused_bytes);
  sink.field("storages", report.storage_count);
  write_table(sink, "dtypes", "Totals", report.dtypes, write_totals);
  write_table(sink, "roles", "Totals", report.roles, write_totals);
  write_unread(sink, report.unread);
  sink.field_if(!report.fingerprint.empty(), "fingerprint", unless_empty(report.fingerprint));
  sink.rows("tensors", "TensorInfo", report.tensors, [&](const TensorSummary& tensor) { write_summary(sink, tensor); });
  sink.field("metadata", report.metadata.is_null() ? Value(Map{}) : report.metadata);
  write_if_set(sink, "graph", "GraphInfo", report.graph, true, write_graph);
  sink.rows("bases", "Base", report.bases, [&](const BaseLink& base) {
    sink.field("path", base.path);
    sink.field("format", unless_empty(base.format));
    sink.field("files", base.files);
  });
  write_facts(sink, report.config);
  write_if_set(sink, "quantization", "QuantizationInfo", report.quantization, false, write_quantization);
  sink.rows("parts", "PartInfo", report.parts, [&](const PartSummary& part) { write_part(sink, part); });
  sink.field("globals", report.globals);
  sink.field("notes", report.notes);
}

void write_fields(FieldSink& sink, const Module& module) {
  sink.field("name", module.name);
  write_totals(sink, module.totals);
  if (!module.children.empty() || sink.wants_every_field())
    sink.rows("children", "Module", module.children, [&](const Module& child) { write_fields(sink, child); });
}

void write_fields(FieldSink& sink, const Tensor& tensor, const Excerpt& excerpt) {
  sink.field("name", tensor.name);
  sink.field("dtype", tensor.dtype);
  sink.shape("tensor_shape", tensor.shape);
  sink.shape("shape", excerpt.shape);
  sink.key("values");
  std::size_t next = 0;
  excerpt.values.empty() ? sink.value(excerpt.values) : write_values(sink, excerpt, 0, next);
}

}  // namespace tensorctl
