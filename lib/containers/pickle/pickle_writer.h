// Writing pickles.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "containers/pickle/pickle_opcodes.h"
#include "tensorctl/value.h"

namespace tensorctl::pytorch {

/// Writes a pickle of protocol 2, with only the opcodes that torch.load(weights_only=True) takes.
class PickleWriter {
 public:
  PickleWriter();

  void op(pickle::Op code) { bytes_ += static_cast<char>(code); }
  void boolean(bool flag) { op(flag ? pickle::Op::true_value : pickle::Op::false_value); }
  void integer(std::int64_t number);
  void big_integer(const BigInteger& number);
  void real(double number);
  /// Must be UTF-8.
  void string(std::string_view utf8);
  void bytes(std::string_view content);
  /// `name` must be one of our own constants, never text from a file.
  void global(std::string_view name);
  void integer_tuple(const std::vector<std::int64_t>& numbers);

  /// Each of these writes the items, or the keys and values, that `fill` writes.
  void tuple(const std::function<void()>& fill);
  void list(const std::function<void()>& fill);
  void set_items(const std::function<void()>& fill);
  void call(std::string_view function, const std::function<void()>& fill);

  [[nodiscard]] std::string finish() &&;

 private:
  void marked(const std::function<void()>& fill, pickle::Op end);

  std::string bytes_;
  std::unordered_map<std::string, std::uint32_t> memo_of_global_;
};

}  // namespace tensorctl::pytorch
