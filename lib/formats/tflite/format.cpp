// What the catalog knows of TFLite.
#include "formats/tflite/format.h"

#include "formats/tflite/tflite_reader.h"

namespace tensorctl::tflite {
namespace {

/// It follows the offset of the root table.
bool probe(const Input& input) { return input.head.size() >= 8 && input.head.substr(4, 4) == "TFL3"; }

const InputFormat input_format{
    .name = "tflite", .evidence = Evidence::magic_number, .probe = probe, .open = read_tflite};

}  // namespace

Format describe_format() { return {.readers = {&input_format}, .endings = {{".tflite", NameKind::loose_weights}}}; }

}  // namespace tensorctl::tflite
