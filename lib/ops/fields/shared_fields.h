// Fields that several reports have.
#pragma once

#include <map>

#include "tensorctl/report_fields.h"

namespace tensorctl {

[[nodiscard]] inline std::optional<std::string_view> unless_empty(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional<std::string_view>(text);
}

inline void write_unread(FieldSink& sink, const std::vector<Unread>& parts) {
  sink.rows("unread", "Unread", parts, [&](const Unread& part) {
    sink.field("file", part.file);
    sink.field("detail", part.detail);
    sink.field("bytes", part.byte_size == 0 ? std::nullopt : std::optional(part.byte_size));
  });
}

/// A table of records by the name of an enumerator.
template <class Enum, class Item, class Fill>
void write_table(FieldSink& sink, std::string_view name, std::string_view type, const std::map<Enum, Item>& items,
                 const Fill& fill) {
  sink.key(name);
  sink.group(FieldSink::Group::table, {}, [&] {
    for (const auto& entry : items) sink.record(to_string(entry.first), type, [&] { fill(sink, entry.second); });
  });
}

/// A record, or null. Short outputs leave out the null unless `is_always_shown`.
template <class Pointer, class Fill>
void write_if_set(FieldSink& sink, std::string_view name, std::string_view type, const Pointer& content,
                  bool is_always_shown, const Fill& fill) {
  if (!content) return sink.field_if(is_always_shown, name, std::nullopt);
  sink.record(name, type, [&] { fill(sink, *content); });
}

}  // namespace tensorctl
