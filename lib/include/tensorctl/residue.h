// Data that belongs to one format.
#pragma once

#include <string>

#include "tensorctl/needs_cxx20.h"

namespace tensorctl {

/// What only one format understands, carried along so that going back to that format loses nothing.
struct Residue {
  /// The format that can read `bytes`. Empty when there is no residue.
  std::string format{};
  std::string bytes{};

  bool operator==(const Residue&) const = default;
};

}  // namespace tensorctl
