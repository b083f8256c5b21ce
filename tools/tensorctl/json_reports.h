// The members of the reports that --json prints and that --html builds its page from.
#pragma once

#include "json_writer.h"
#include "tensorctl/diff.h"
#include "tensorctl/inspect.h"

namespace tensorctl::cli {

void write_members(JsonWriter& json, const InspectReport& report);
void write_members(JsonWriter& json, const Module& module);
void write_members(JsonWriter& json, const DiffReport& report, bool lists_matches);

}  // namespace tensorctl::cli
