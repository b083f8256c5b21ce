// Reads protobuf messages in place with protozero, so that readers need no protobuf runtime.
#pragma once

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <vector>

#include "core/fail.h"

namespace tensorctl {

/// Walks the fields of one message. Unlike protozero's own reader it checks wire types, takes repeated numbers packed
/// or not, and throws Error (corrupt).
class WireReader {
 public:
  explicit WireReader(std::string_view message) : reader_(message.data(), message.size()) {}

  /// Moves to the next field, past the value of this one if nobody took it.
  bool next() {
    return guarded([&] {
      if (has_value_) reader_.skip();
      has_value_ = reader_.next();
      return has_value_;
    });
  }

  [[nodiscard]] std::uint32_t field() const { return reader_.tag(); }

  std::uint64_t varint() {
    return take(Wire::varint, [&] { return reader_.get_uint64(); });
  }
  std::int64_t zigzag() { return protozero::decode_zigzag64(varint()); }
  bool boolean() { return varint() != 0; }
  std::uint64_t fixed64() {
    return take(Wire::fixed64, [&] { return reader_.get_fixed64(); });
  }
  double float64() {
    return take(Wire::fixed64, [&] { return reader_.get_double(); });
  }

  std::uint32_t varint32() {
    const std::uint64_t value = varint();
    if (value > UINT32_MAX) fail(ErrorCode::corrupt, "malformed protobuf: {} does not fit 32 bits", value);
    return static_cast<std::uint32_t>(value);
  }

  /// A string, bytes or a message. It points into the enclosing message.
  std::string_view bytes() {
    const protozero::data_view view = take(Wire::length_delimited, [&] { return reader_.get_view(); });
    return {view.data(), view.size()};
  }

  /// Calls `add` with each number of a repeated varint field.
  template <class Add>
  void varints(const Add& add) {
    if (reader_.wire_type() == Wire::varint) return add(varint());
    take(Wire::length_delimited, [&] {
      for (const std::uint64_t value : reader_.get_packed_uint64()) add(value);
    });
  }

  void float64s(std::vector<double>& to) {
    if (reader_.wire_type() == Wire::fixed64) return to.push_back(float64());
    take(Wire::length_delimited, [&] {
      for (const double value : reader_.get_packed_double()) to.push_back(value);
    });
  }

 private:
  using Wire = protozero::pbf_wire_type;

  template <class Read>
  [[gnu::always_inline]] static auto guarded(const Read& read) -> decltype(read()) {
    try {
      return read();
    } catch (const protozero::exception& error) {
      fail(ErrorCode::corrupt, "malformed protobuf: {}", error.what());
    }
  }

  template <class Read>
  [[gnu::always_inline]] auto take(Wire expected, const Read& read) -> decltype(read()) {
    if (reader_.wire_type() != expected)
      fail(ErrorCode::corrupt, "malformed protobuf: field {} has the wrong wire type", field());
    has_value_ = false;
    return guarded(read);
  }

  protozero::pbf_reader reader_;
  bool has_value_ = false;
};

}  // namespace tensorctl
