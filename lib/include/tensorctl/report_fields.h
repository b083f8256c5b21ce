// The one list of fields for each report. Each function adds them to a record that the caller has opened.
#pragma once

#include "tensorctl/convert.h"
#include "tensorctl/diff.h"
#include "tensorctl/excerpt.h"
#include "tensorctl/field_sink.h"
#include "tensorctl/inspect.h"
#include "tensorctl/run.h"
#include "tensorctl/verify.h"

namespace tensorctl {

void write_fields(FieldSink& sink, const InspectReport& report);
void write_fields(FieldSink& sink, const Module& module);
void write_fields(FieldSink& sink, const Tensor& tensor, const Excerpt& excerpt);
void write_fields(FieldSink& sink, const DiffReport& report, bool lists_matches);
void write_fields(FieldSink& sink, const VerifyReport& report);
void write_fields(FieldSink& sink, const ConvertReport& report, const ConvertOptions& options);
void write_fields(FieldSink& sink, const SaveReport& report, std::optional<DType> store_as);
void write_fields(FieldSink& sink, const LogReport& report);
void write_fields(FieldSink& sink, const PruneReport& report);
/// `code` is the name of the error's own, unless the failure was no Error at first.
void write_fields(FieldSink& sink, std::string_view code, const Error& error);

/// True if the output was read back, and was made from all that the input holds, its files included.
[[nodiscard]] bool is_checked(const ConvertReport& report, const ConvertOptions& options);

}  // namespace tensorctl
