// What the catalog knows of onnx.
#include "formats/onnx/format.h"

#include "formats/onnx/onnx_reader.h"
#include "formats/onnx/onnx_writer.h"

namespace tensorctl::onnx {

Format describe_format() {
  return {.readers = {&input_format},
          .writers = {&output_format},
          .endings = {
              {".onnx", NameKind::exported}, {".onnx_data", NameKind::side_file}, {".onnx.data", NameKind::side_file}}};
}

}  // namespace tensorctl::onnx
