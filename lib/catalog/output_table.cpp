#include <array>

#include "core/fail.h"
#include "formats/bigdl/bigdl_writer.h"
#include "formats/gguf/gguf_writer.h"
#include "formats/kit/output_format.h"
#include "formats/numpy/numpy_writer.h"
#include "formats/onnx/onnx_writer.h"
#include "formats/pytorch/write/pytorch_writer.h"
#include "formats/safetensors/safetensors_writer.h"
#include "formats/tensorflow/tensorflow_writer.h"

namespace tensorctl {
namespace {

constexpr std::array<std::string_view, 1> native_extensions = {".tckpt"};

constexpr OutputFormat native_output{
    .name = "tckpt",
    .extensions = native_extensions,
    .holds_graph = true,
    .can_compress = true,
    .check = [](const Checkpoint& /*checkpoint*/) { return std::vector<Loss>(); },
    .write =
        [](const Checkpoint& checkpoint, const Output& output) {
          return save(checkpoint, output.transaction.create(output.path), output.options, output.path);
        },
    .keeps_layout = [](const Tensor& /*tensor*/) { return true; },
};

constexpr std::array output_table = {
    &native_output,       &safetensors::output_format, &pytorch::output_format,
    &numpy::npz_output,   &numpy::npy_output,          &onnx::output_format,
    &gguf::output_format, &tensorflow::output_format,  &bigdl::output_format,
};

}  // namespace

std::span<const OutputFormat* const> all_output_formats() { return output_table; }

void require_named_output(const Output& output, std::string_view reason) {
  if (is_stream_path(output.path)) {
    fail(ErrorCode::invalid_argument, "{}, so the output cannot be a pipe", reason);
  }
}

std::vector<std::string_view> output_formats() {
  std::vector<std::string_view> names;
  for (const OutputFormat* format : all_output_formats()) names.push_back(format->name);
  return names;
}

}  // namespace tensorctl
