// Builds protobuf messages whose large fields stay in their storages until they are written.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tensorctl/sink.h"

namespace tensorctl {

/// No protobuf parser takes a longer message.
inline constexpr std::uint64_t largest_protobuf_message = INT32_MAX;

void append_varint(std::string& to, std::uint64_t value);

/// A protobuf message in which weights are only referred to, until write() streams them into place.
class WireBuilder {
 public:
  WireBuilder() = default;
  /// `kept` is encoded fields. They go among the added ones in the order of their numbers, as protobuf writes them.
  explicit WireBuilder(std::string_view kept);

  WireBuilder& integer(std::uint32_t number, std::int64_t value);
  WireBuilder& integer_unless_zero(std::uint32_t number, std::int64_t value);
  WireBuilder& fixed32(std::uint32_t number, std::uint32_t bits);
  WireBuilder& float32(std::uint32_t number, float value);
  WireBuilder& float64(std::uint32_t number, double value);
  WireBuilder& bytes(std::uint32_t number, std::string_view value);
  WireBuilder& bytes_unless_empty(std::uint32_t number, std::string_view value);
  /// `tensor` is named in errors.
  WireBuilder& storage(std::uint32_t number, StoragePtr value, std::string tensor);
  WireBuilder& message(std::uint32_t number, WireBuilder nested);
  /// Fields that are encoded already.
  WireBuilder& verbatim(std::string_view fields);

  /// These end the message.
  [[nodiscard]] std::uint64_t size();
  /// Only for a message without storages.
  [[nodiscard]] std::string take();
  void write(Sink& sink, unsigned threads);

 private:
  struct Part {
    std::string before;
    StoragePtr storage;
    std::string tensor;
  };

  void start_field(std::uint32_t number, std::uint32_t wire_type);
  void add_kept(std::uint32_t up_to_number);
  void end_part(StoragePtr value, std::string tensor);

  std::vector<std::pair<std::uint32_t, std::string>> kept_;
  std::size_t kept_added_ = 0;
  std::vector<Part> parts_;
  std::uint64_t parts_bytes_ = 0;
  std::string tail_;
};

}  // namespace tensorctl
