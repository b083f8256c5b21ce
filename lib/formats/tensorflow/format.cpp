// What the catalog knows of tensorflow.
#include "formats/tensorflow/format.h"

#include "formats/tensorflow/entry_files.h"
#include "formats/tensorflow/tensorflow_reader.h"
#include "formats/tensorflow/tensorflow_writer.h"

namespace tensorctl::tensorflow {
namespace {

std::optional<NameKind> kind_of_part(std::string_view name) {
  if (!find_bundle_prefix(name)) return std::nullopt;
  return name.find(".data-00000-of-") == std::string_view::npos ? NameKind::side_file : NameKind::loose_weights;
}

}  // namespace

Format describe_format() {
  return {.readers = {&bundle_format, &graph_format},
          .writers = {&output_format},
          .endings = {{".ckpt.index", NameKind::side_file}, {".pb", NameKind::loose_weights}},
          .kind_of_part = kind_of_part};
}

}  // namespace tensorctl::tensorflow
