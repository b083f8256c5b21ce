// GGUF for the embedded reader. Nothing else refers to it, so the linker drops it from an app that does not.
#include "formats/gguf/gguf_reader.h"
#include "formats/gguf/gguf_types.h"
#include "reader/sources.h"

namespace tensorctl {

const ReaderFormat* gguf_format() {
  static constexpr ReaderFormat format{
      .input = {.name = gguf::format_name,
                .evidence = Evidence::magic_number,
                .probe = gguf::starts_as_gguf,
                .open = [](const Input& input) { return gguf::read_model(input, nullptr); }},
      .opener = {embedded::regular_file_at, [](const Location& place, const LoadOptions& options) {
                   return embedded::read_index(embedded::input_at(place, options), gguf_format());
                 }}};
  return &format;
}

}  // namespace tensorctl
