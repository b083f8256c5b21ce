// Two bytes of protobuf can become hundreds in memory, so a very large graph is counted before it is built.
#pragma once

#include <optional>
#include <span>

#include "containers/protobuf/wire_file.h"

namespace tensorctl {

/// A field that counts against max_values. Kinds of message are numbers below 8 that a list of rules chooses.
struct CountRule {
  std::uint8_t message;
  std::uint32_t field;
  /// The kind of message that it holds, where that has rules too.
  std::optional<std::uint8_t> holds{};
  /// For numbers, which may be packed.
  WireType element = WireType::bytes;
};

/// Has `file` count the values of `message`, which is of kind 0, once it has met more than ordinary graphs have.
/// `rules` must outlive it.
void count_ahead_when_large(WireFile& file, ByteRange message, std::span<const CountRule> rules);

}  // namespace tensorctl
