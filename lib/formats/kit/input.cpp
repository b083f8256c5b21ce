// Opens a file, and reads its head for the probes.
#include "formats/kit/input.h"

#include <algorithm>

#include "core/fail.h"
#include "core/storages.h"

namespace tensorctl {

Input make_input(StoragePtr file, std::string label, const LoadOptions& options, const Opener* opener) {
  constexpr std::uint64_t head_bytes = 4096;
  std::string head = read_string(*file, 0, std::min(head_bytes, file->size()));
  return {std::move(file), std::move(label), {}, std::move(head), options, opener};
}

Input open_input(const Location& place, const LoadOptions& options, const Opener* opener) {
  Input input = make_input(place.open(open_options(options)), input_label(place), options, opener);
  if (!place.is_standard_stream()) input.place = place;
  return input;
}

Input Input::open_other(const Location& other) const { return open_input(other, options, opener); }

bool Folder::has(std::string_view name) const { return std::binary_search(names.begin(), names.end(), name); }

Unread refuse_lone_piece(const Input& input, std::string_view why, const Location& whole) {
  if (!input.options.salvage) {
    fail(ErrorCode::invalid_argument,
         "this is one rank's piece of a distributed checkpoint: {}; name the folder that has all ranks{}", why,
         whole.is_nowhere() ? "" : ": " + printable(whole.label()));
  }
  return input.unread(text("the pieces of the other ranks; this is only one rank's piece, as {}", why), 0);
}

}  // namespace tensorctl
