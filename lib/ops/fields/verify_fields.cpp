// The fields of a verification, and of an error.
#include "ops/fields/shared_fields.h"

namespace tensorctl {

void write_fields(FieldSink& sink, std::string_view code, const Error& error) {
  sink.field("code", code);
  sink.field("file", error.file());
  sink.field("tensor", error.tensor());
  sink.field("message", error.detail());
}

void write_fields(FieldSink& sink, const VerifyReport& report) {
  sink.field("path", report.path);
  sink.field("status", report.status);
  sink.field("format", unless_empty(report.format));
  sink.field("tensors", report.tensors);
  sink.field("file_bytes", report.file_bytes);
  sink.rows("problems", "Problem", report.problems,
            [&](const Error& problem) { write_fields(sink, to_string(problem.code()), problem); });
  sink.field("notes", report.notes);
  write_unread(sink, report.unread);
  sink.rows("non_finite", "NonFinite", report.non_finite, [&](const NonFiniteTensor& tensor) {
    sink.field("name", tensor.name);
    sink.field("role", tensor.role);
    sink.field("nans", tensor.nans);
    sink.field("infinities", tensor.infinities);
  });
  sink.field("left_out", report.left_out);
  sink.rows("parts", "PartStatus", report.parts, [&](const PartStatus& part) {
    sink.field("name", part.name);
    sink.field("role", part.role);
    sink.field("status", part.status);
  });
}

}  // namespace tensorctl
