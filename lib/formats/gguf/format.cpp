// What the catalog knows of gguf.
#include "formats/gguf/format.h"

#include "formats/gguf/gguf_reader.h"
#include "formats/gguf/gguf_types.h"
#include "formats/gguf/gguf_writer.h"
#include "io/read_hints.h"

namespace tensorctl::gguf {
namespace {

constexpr InputFormat input_format{
    .name = format_name, .evidence = Evidence::magic_number, .probe = starts_as_gguf, .open = [](const Input& input) {
      return read_model(input, open_ahead);
    }};

std::optional<NameKind> kind_of_part(std::string_view name) {
  const bool is_later_part =
      name.ends_with(".gguf") && find_unsharded_name(name) && name.find("-00001-of-") == std::string_view::npos;
  return is_later_part ? std::optional(NameKind::side_file) : std::nullopt;
}

}  // namespace

Format describe_format() {
  return {.readers = {&input_format},
          .writers = {&output_format},
          .endings = {{".gguf", NameKind::exported}},
          .kind_of_part = kind_of_part};
}

}  // namespace tensorctl::gguf
