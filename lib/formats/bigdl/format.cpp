// What the catalog knows of bigdl.
#include "formats/bigdl/format.h"

#include "formats/bigdl/bigdl_reader.h"
#include "formats/bigdl/bigdl_writer.h"

namespace tensorctl::bigdl {

Format describe_format() {
  return {.readers = {&input_format}, .writers = {&output_format}, .endings = {{".bigdl", NameKind::exported}}};
}

}  // namespace tensorctl::bigdl
