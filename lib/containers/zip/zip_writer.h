// Writing zip archives without seeking.
#pragma once

#include <span>
#include <string>

#include "tensorctl/sink.h"

namespace tensorctl::zip {

struct NewMember {
  /// UTF-8, and at most 65,535 bytes.
  std::string name;
  StoragePtr content;
  /// Named in errors.
  std::string tensor_name{};
};

/// Writes the members uncompressed and 64-byte aligned, in one pass. The bytes depend on nothing but the members.
void write_archive(std::span<const NewMember> members, Sink& sink, unsigned threads);

}  // namespace tensorctl::zip
