// What the catalog knows of safetensors.
#include "formats/safetensors/format.h"

#include "formats/safetensors/piece_set.h"
#include "formats/safetensors/safetensors_reader.h"
#include "formats/safetensors/safetensors_writer.h"

namespace tensorctl::safetensors {

Format describe_format() {
  return {.readers = {&piece_set_format, &input_format},
          .writers = {&output_format},
          .endings = {{".safetensors"}, {".sft"}}};
}

}  // namespace tensorctl::safetensors
