#include "formats/table.h"

#include <array>

#include "core/checked.h"
#include "formats/bigdl/bigdl_reader.h"
#include "formats/gguf/gguf_reader.h"
#include "formats/numpy/numpy_reader.h"
#include "formats/onnx/onnx_reader.h"
#include "formats/pytorch/pytorch_reader.h"
#include "formats/rank_set/set_reader.h"
#include "formats/safetensors/safetensors_reader.h"
#include "formats/tensorflow/tensorflow_reader.h"
#include "native/reader.h"

namespace tensorctl {
namespace {

constexpr InputFormat native_input{
    .name = "tckpt",
    .probe = [](const Input& input) { return native::starts_as_native(as_bytes(input.head)); },
    .open =
        [](const Input& input) {
          return native::read_checkpoint(input.file, input.label, input.options, {input.path, load});
        },
};

// Last, because the data of any other format could happen to end like this.
constexpr InputFormat native_with_damaged_start{
    .name = native_input.name,
    .probe = [](const Input& input) { return native::ends_as_native(*input.file); },
    .open = native_input.open,
};

constexpr std::array input_table = {
    &tensorflow::bundle_format,
    &native_input,
    &rank_set::input_format,
    &gguf::input_format,
    &safetensors::input_format,
    &numpy::npy_input,
    &numpy::npz_input,
    &pytorch::input_format,
    // Protobuf files have no magic number, so they come after the formats that do.
    &bigdl::input_format,
    &tensorflow::graph_format,
    &onnx::input_format,
    &native_with_damaged_start,
};

}  // namespace

std::span<const InputFormat* const> all_input_formats() { return input_table; }

}  // namespace tensorctl
