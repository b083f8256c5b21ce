// The members of the reports that --json prints and that --html builds its page from.
#pragma once

#include "render/json_writer.h"
#include "tensorctl/diff.h"
#include "tensorctl/error.h"
#include "tensorctl/inspect.h"

namespace tensorctl::cli {

void write_members(JsonWriter& json, const InspectReport& report);
void write_members(JsonWriter& json, const Module& module);
void write_members(JsonWriter& json, const DiffReport& report, bool lists_matches);
void write_members(JsonWriter& json, std::string_view code, const Error& error);
/// The member `unread`.
void write_unread(JsonWriter& json, const std::vector<Unread>& parts);

}  // namespace tensorctl::cli
