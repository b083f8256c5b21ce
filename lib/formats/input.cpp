#include <algorithm>

#include "core/storages.h"
#include "formats/format.h"

namespace tensorctl {

Input make_input(StoragePtr file, std::string label, const LoadOptions& options) {
  constexpr std::uint64_t head_bytes = 4096;
  std::string head = read_string(*file, 0, std::min(head_bytes, file->size()));
  return {std::move(file), std::move(label), {}, std::move(head), options};
}

}  // namespace tensorctl
