#include <algorithm>

#include "core/storages.h"
#include "formats/format.h"
#include "io/file_source.h"

namespace tensorctl {

Input open_input(const std::filesystem::path& path, const LoadOptions& options) {
  Input input = make_input(open_file(path, options.map), input_label(path), options);
  if (path != standard_stream_path) input.path = path;
  return input;
}

Input make_input(StoragePtr file, std::string label, const LoadOptions& options) {
  constexpr std::uint64_t head_bytes = 4096;
  std::string head = read_string(*file, 0, std::min(head_bytes, file->size()));
  return {std::move(file), std::move(label), {}, std::move(head), options};
}

}  // namespace tensorctl
