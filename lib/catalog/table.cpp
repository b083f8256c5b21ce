#include "catalog/table.h"

#include <array>

#include "core/checked.h"
#include "formats/bigdl/bigdl_reader.h"
#include "formats/gguf/gguf_reader.h"
#include "formats/numpy/numpy_reader.h"
#include "formats/onnx/onnx_reader.h"
#include "formats/pytorch/distributed/distributed.h"
#include "formats/pytorch/pytorch_reader.h"
#include "formats/safetensors/piece_set.h"
#include "formats/safetensors/safetensors_reader.h"
#include "formats/tckpt/lone_rank_file.h"
#include "formats/tckpt/set_reader.h"
#include "formats/tensorflow/tensorflow_reader.h"
#include "native/read/reader.h"

namespace tensorctl {
namespace {

/// One rank's piece is refused where a user names it, but what was stored against one must still open.
Checkpoint load_base(const std::filesystem::path& path, const LoadOptions& options) {
  try {
    return load(path, options);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_argument) throw;
    LoadOptions lenient = options;
    lenient.salvage = true;
    return load(path, lenient);
  }
}

constexpr InputFormat native_input{
    .name = "tckpt",
    .probe = [](const Input& input) { return native::starts_as_native(as_bytes(input.head)); },
    .open =
        [](const Input& input) {
          Checkpoint checkpoint =
              native::read_checkpoint(input.file, input.label, input.options, {input.path, load_base});
          rank_set::check_not_lone_rank_file(input, checkpoint);
          return checkpoint;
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
    &pytorch::rank_file_format,
    &gguf::input_format,
    &safetensors::piece_set_format,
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
