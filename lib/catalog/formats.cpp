// A new format is a folder under formats/, and a line in all_formats().
#include "catalog/formats.h"

#include <algorithm>

#include "core/ascii.h"
#include "formats/bigdl/format.h"
#include "formats/deepspeed/format.h"
#include "formats/flax/format.h"
#include "formats/gguf/format.h"
#include "formats/hdf5/format.h"
#include "formats/joblib/format.h"
#include "formats/numpy/format.h"
#include "formats/onnx/format.h"
#include "formats/orbax/format.h"
#include "formats/paddle/format.h"
#include "formats/pytorch/format.h"
#include "formats/safetensors/format.h"
#include "formats/tckpt/format.h"
#include "formats/tensorflow/format.h"
#include "formats/tflite/format.h"
#include "formats/torch_export/format.h"

namespace tensorctl {
namespace {

struct FormatTables {
  std::vector<const InputFormat*> readers;
  std::vector<const OutputFormat*> writers;
  std::vector<const TreeHooks*> tree_hooks;
};

FormatTables gather_tables() {
  FormatTables tables;
  for (const Format& format : all_formats()) {
    tables.readers.insert(tables.readers.end(), format.readers.begin(), format.readers.end());
    tables.writers.insert(tables.writers.end(), format.writers.begin(), format.writers.end());
    if (format.tree_hooks != nullptr) tables.tree_hooks.push_back(format.tree_hooks);
  }
  std::stable_sort(tables.readers.begin(), tables.readers.end(),
                   [](const InputFormat* left, const InputFormat* right) { return left->evidence < right->evidence; });
  return tables;
}

// The tables are never destroyed, since other threads may still be at work when the process exits.
const FormatTables& format_tables() {
  static const auto* const tables = new FormatTables(gather_tables());
  return *tables;
}

}  // namespace

std::span<const Format> all_formats() {
  // clang-format off
  static const auto* const formats = new std::vector<Format>{
      tckpt::describe_format(),
      safetensors::describe_format(),
      pytorch::describe_format(),
      hdf5::describe_format(),
      torch_export::describe_format(),
      numpy::describe_format(),
      onnx::describe_format(),
      gguf::describe_format(),
      tensorflow::describe_format(),
      bigdl::describe_format(),
      deepspeed::describe_format(),
      orbax::describe_format(),
      flax::describe_format(),
      tflite::describe_format(),
      joblib::describe_format(),
      paddle::describe_format(),
  };
  // clang-format on
  return *formats;
}

std::span<const InputFormat* const> all_input_formats() { return format_tables().readers; }
std::span<const OutputFormat* const> all_output_formats() { return format_tables().writers; }
std::span<const TreeHooks* const> all_tree_hooks() { return format_tables().tree_hooks; }

const OutputFormat* find_output_by_extension(std::string_view extension) {
  const std::string lower = lower_case(extension);
  for (const OutputFormat* format : all_output_formats()) {
    if (std::find(format->extensions.begin(), format->extensions.end(), lower) != format->extensions.end())
      return format;
  }
  return nullptr;
}

}  // namespace tensorctl
