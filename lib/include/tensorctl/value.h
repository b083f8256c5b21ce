// The tree of metadata.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "tensorctl/needs_cxx20.h"

namespace tensorctl {

struct Value;

// A template only so that it can hold values before Value is complete.
template <class T>
struct KeyAndValue {
  T key;
  T value;
};

using MapEntry = KeyAndValue<Value>;

/// An integer outside the range of int64, in decimal with an optional minus sign.
struct BigInteger {
  std::string decimal;
};

/// Bytes that are not text.
struct Blob {
  std::string bytes;
};

/// Stands where a tensor of the checkpoint belongs.
struct TensorRef {
  std::string name;
};

struct List {
  std::vector<Value> items;
};

struct Tuple {
  std::vector<Value> items;
};

/// Keeps its order, and takes any value as a key.
struct Map {
  std::vector<MapEntry> entries;
};

/// An instance of a class that we do not know. It is only ever data.
struct Object {
  std::string class_name;
  std::vector<Value> arguments;
  /// May be null.
  std::shared_ptr<const Value> state;
};

/// A node of the metadata tree, or the value of a graph attribute. The default is null.
struct Value {
  using Data = std::variant<std::monostate, bool, std::int64_t, BigInteger, double, std::string, Blob, List, Tuple, Map,
                            TensorRef, Object>;

  Data data;
  /// The source's own type where `data` does not tell it, such as "u32" or "set".
  std::string exact_type;

  Value();
  // Out of line, since compiling them takes seconds in every file that uses them.
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();
  // Not explicit, so that literals read as values.
  Value(bool flag);
  Value(double number);
  Value(const char* text);
  Value(std::string text);
  Value(BigInteger number);
  Value(Blob blob);
  Value(List list);
  Value(Tuple tuple);
  Value(Map map);
  Value(TensorRef reference);
  Value(Object object);
  template <std::integral Integer>
  Value(Integer number) : Value() {
    if (std::is_signed_v<Integer> || static_cast<std::int64_t>(number) >= 0) {
      data = static_cast<std::int64_t>(number);
    } else {
      data = BigInteger{std::to_string(number)};
    }
  }

  [[nodiscard]] bool is_null() const { return data.index() == 0; }

  /// The content if it is a T, else null.
  template <class T>
  [[nodiscard]] const T* get_if() const {
    return std::get_if<T>(&data);
  }

  /// The items of a list or a tuple, else null.
  [[nodiscard]] const std::vector<Value>* find_items() const;
  /// The value under a text key of a map, else null.
  [[nodiscard]] const Value* find(std::string_view key) const;
  /// Sets a text key. A null value first becomes a map. Throws Error (invalid_argument) on any other kind.
  void set(std::string_view key, Value value);
};

/// Floats are compared by their bits, and maps in order.
[[nodiscard]] bool operator==(const Value& left, const Value& right);

/// The value on one line, much as Python prints it. Text is quoted and safe for a terminal.
[[nodiscard]] std::string to_string(const Value& value);

/// A map key as one step of a path: text as it is, anything else as to_string() gives it.
[[nodiscard]] std::string key_text(const Value& key);

/// Calls `visit` for each value that has no children, with its path joined by ".". An object adds no step:
/// its arguments count as items, and its state stands in its place.
void for_each_leaf(const Value& tree, const std::function<void(const std::string& path, const Value& leaf)>& visit);

/// The tree without the references that `drop` picks. A map loses those entries, and so do containers that held
/// nothing else. A list keeps its positions, with null in their place.
[[nodiscard]] Value without_tensors(const Value& tree, const std::function<bool(const TensorRef&)>& drop);
/// The tree without any tensor reference: the settings and counters of a training checkpoint.
[[nodiscard]] Value without_tensors(const Value& tree);

}  // namespace tensorctl
