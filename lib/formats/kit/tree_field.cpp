// Says which field of a description is missing or of the wrong kind.
#include "formats/kit/tree_field.h"

#include "core/fail.h"

namespace tensorctl {

void TreeField::fail_expecting(std::string_view expected) const {
  if (value_ == nullptr) fail(ErrorCode::corrupt, "the entry {} is missing", quote(name_));
  fail(ErrorCode::corrupt, "the entry {} has {} where {} belongs", quote(name_), printable(to_string(*value_), 40),
       expected);
}

std::string_view TreeField::text_or_empty() const {
  const auto* string = get_if<std::string>();
  return string != nullptr ? std::string_view(*string) : std::string_view();
}

const Value& TreeField::as_value() const {
  if (value_ == nullptr) fail_expecting("a value");
  return *value_;
}

std::int64_t TreeField::as_integer() const {
  const auto* number = get_if<std::int64_t>();
  if (number == nullptr) fail_expecting("an integer");
  return *number;
}

std::uint64_t TreeField::as_size() const {
  if (as_integer() < 0) fail_expecting("a size");
  return static_cast<std::uint64_t>(as_integer());
}

const std::string& TreeField::as_text() const {
  const auto* string = get_if<std::string>();
  if (string == nullptr) fail_expecting("text");
  return *string;
}

std::span<const Value> TreeField::as_items() const {
  if (!is_set()) return {};
  const std::vector<Value>* items = value_->find_items();
  if (items == nullptr) fail_expecting("a list");
  return *items;
}

std::span<const MapEntry> TreeField::as_entries() const {
  if (!is_set()) return {};
  const auto* map = get_if<Map>();
  if (map == nullptr) fail_expecting("a map");
  return map->entries;
}

Shape TreeField::as_shape(const Limits& limits) const {
  if (!is_set()) fail_expecting("a shape");
  check_limit(as_items().size(), limits.max_rank, "the rank", "max_rank");
  Shape shape;
  for (const Value& size : as_items()) shape.push_back(static_cast<std::int64_t>(child(size).as_size()));
  return shape;
}

}  // namespace tensorctl
