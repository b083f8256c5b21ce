// Checked access to a description that has been read as a tree, from JSON or from a pickle.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "tensorctl/tensor.h"
#include "tensorctl/value.h"

namespace tensorctl {

/// A value that may be absent, with the name that errors give it. It borrows both. The `as_` methods throw Error
/// (corrupt) where it is absent or of another kind.
class TreeField {
 public:
  TreeField(const Value& value, std::string_view name) : value_(&value), name_(name) {}

  /// An absent field if there is no such key, or if this is no map.
  [[nodiscard]] TreeField operator[](std::string_view key) const {
    return {value_ != nullptr ? value_->find(key) : nullptr, key};
  }
  /// One of its own items or entries.
  [[nodiscard]] TreeField child(const Value& value) const { return {value, name_}; }

  /// False where it is absent or null.
  [[nodiscard]] bool is_set() const { return value_ != nullptr && !value_->is_null(); }
  [[nodiscard]] bool is_true() const { return is_set() && *value_ == Value(true); }
  /// Empty for anything but text.
  [[nodiscard]] std::string_view text_or_empty() const;
  /// Null for anything but a T.
  template <class T>
  [[nodiscard]] const T* get_if() const {
    return value_ != nullptr ? value_->get_if<T>() : nullptr;
  }

  [[nodiscard]] const Value& as_value() const;
  [[nodiscard]] std::int64_t as_integer() const;
  /// An integer that is not negative.
  [[nodiscard]] std::uint64_t as_size() const;
  [[nodiscard]] const std::string& as_text() const;
  /// None where it is not set.
  [[nodiscard]] std::span<const Value> as_items() const;
  [[nodiscard]] std::span<const MapEntry> as_entries() const;
  /// Also throws Error: limit.
  [[nodiscard]] Shape as_shape(const Limits& limits) const;

 private:
  TreeField(const Value* value, std::string_view name) : value_(value), name_(name) {}
  [[noreturn]] void fail_expecting(std::string_view expected) const;

  const Value* value_;
  std::string_view name_;
};

}  // namespace tensorctl
