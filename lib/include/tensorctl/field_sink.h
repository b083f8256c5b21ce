// Receives the fields of a report one by one. JSON is one such receiver, and Python's result classes are another.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensorctl/value.h"

namespace tensorctl {

class FieldSink {
 public:
  enum class Group : std::uint8_t {
    /// Named fields. Its type is the name of Python's class.
    record,
    /// Values by names that are data, such as dtypes.
    table,
    list,
    /// A list of records.
    rows,
    /// A list of dimensions or coordinates.
    shape,
  };

  FieldSink() = default;
  FieldSink(const FieldSink&) = delete;
  FieldSink& operator=(const FieldSink&) = delete;
  virtual ~FieldSink() = default;

  /// Comes before each value in a record or a table.
  virtual void key(std::string_view name) = 0;
  virtual void open(Group group, std::string_view type) = 0;
  virtual void close(Group group) = 0;
  virtual void null() = 0;
  virtual void boolean(bool value) = 0;
  virtual void integer(std::int64_t value) = 0;
  virtual void natural(std::uint64_t value) = 0;
  virtual void real(double value) = 0;
  virtual void text(std::string_view value) = 0;
  virtual void tree(const Value& value) = 0;
  /// True if it wants a field even where that says nothing, such as `compressed` where it is false.
  [[nodiscard]] virtual bool wants_every_field() const = 0;

  template <class Fill>
  void group(Group kind, std::string_view type, const Fill& fill) {
    open(kind, type);
    fill();
    close(kind);
  }

  template <class T>
  void field(std::string_view name, const T& content) {
    key(name);
    value(content);
  }

  /// A field that short outputs leave out unless it `says_something`.
  template <class T>
  void field_if(bool says_something, std::string_view name, const T& content) {
    if (says_something || wants_every_field()) field(name, content);
  }

  void shape(std::string_view name, const std::vector<std::int64_t>& dimensions) {
    key(name);
    group(Group::shape, {}, [&] {
      for (const std::int64_t each : dimensions) integer(each);
    });
  }

  template <class Fill>
  void record(std::string_view name, std::string_view type, const Fill& fill) {
    key(name);
    group(Group::record, type, fill);
  }

  /// `fill` gets each item, and adds its fields.
  template <class Items, class Fill>
  void rows(std::string_view name, std::string_view type, const Items& items, const Fill& fill) {
    key(name);
    group(Group::rows, {}, [&] {
      for (const auto& item : items) group(Group::record, type, [&] { fill(item); });
    });
  }

  template <class T>
  void value(const T& content) {
    if constexpr (std::same_as<T, bool>) {
      boolean(content);
    } else if constexpr (std::signed_integral<T>) {
      integer(content);
    } else if constexpr (std::unsigned_integral<T>) {
      natural(content);
    } else if constexpr (std::floating_point<T>) {
      real(content);
    } else if constexpr (std::same_as<T, Value>) {
      tree(content);
    } else if constexpr (std::is_enum_v<T>) {
      text(to_string(content));
    } else {
      text(content);
    }
  }
  void value(std::nullopt_t /*nothing*/) { null(); }
  template <class T>
  void value(const std::optional<T>& maybe) {
    maybe ? value(*maybe) : null();
  }
  template <class T>
  void value(const std::vector<T>& items) {
    group(Group::list, {}, [&] {
      for (const T& item : items) value(item);
    });
  }
};

}  // namespace tensorctl
