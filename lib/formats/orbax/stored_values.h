// The keys and values that an item's arrays are stored as, whether in OCDBT or as files.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "tensorctl/storage.h"

namespace tensorctl::orbax {

struct StoredValue {
  /// It fails when it is read if its file is missing or cut off.
  StoragePtr bytes;
  /// The label of the file that holds it.
  std::shared_ptr<const std::string> file;
  bool is_lost = false;
  bool is_used = false;
};

using StoredValues = std::map<std::string, StoredValue, std::less<>>;

}  // namespace tensorctl::orbax
