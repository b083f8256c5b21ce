// What the catalog knows of tckpt.
#include "formats/tckpt/format.h"

#include "core/checked.h"
#include "formats/tckpt/lone_rank_file.h"
#include "formats/tckpt/set_reader.h"
#include "native/read/reader.h"
#include "native/write/file_writer.h"

namespace tensorctl::tckpt {
namespace {

Checkpoint open_native_file(const Input& input) {
  Checkpoint checkpoint = native::read_checkpoint(input.file, input.label, input.options, {input.place, *input.opener});
  rank_set::check_not_lone_rank_file(input, checkpoint);
  return checkpoint;
}

SaveReport write_native_file(const Checkpoint& checkpoint, const Output& output) {
  Sink& sink = output.transaction.create(output.path);
  return native::FileWriter(output.place(), &sink, output.options, output.opener).write_whole(checkpoint);
}

constexpr InputFormat file_input{
    .name = native::format_name,
    .evidence = Evidence::magic_number,
    .probe = [](const Input& input) { return native::starts_as_native(as_bytes(input.head)); },
    .open = open_native_file};

constexpr InputFormat input_with_damaged_start{
    .name = native::format_name,
    .evidence = Evidence::last_bytes,
    .probe = [](const Input& input) { return native::ends_as_native(*input.file); },
    .open = open_native_file};

constexpr std::array<std::string_view, 1> file_extensions = {".tckpt"};

constexpr OutputFormat file_output{.name = native::format_name,
                                   .extensions = file_extensions,
                                   .holds_everything = true,
                                   .holds_graph = true,
                                   .can_compress = true,
                                   .check = [](const Checkpoint& /*checkpoint*/) { return std::vector<Loss>(); },
                                   .write = write_native_file,
                                   .keeps_layout = [](const Tensor& /*tensor*/) { return true; }};

}  // namespace

Format describe_format() {
  return {.readers = {&file_input, &rank_set::input_format, &input_with_damaged_start},
          .writers = {&file_output},
          .endings = {{file_extensions.front()}, {rank_set::index_extension, NameKind::loose_weights}}};
}

}  // namespace tensorctl::tckpt
