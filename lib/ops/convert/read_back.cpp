// Opens the output, and compares it with what was meant to be written.
#include "ops/convert/read_back.h"

#include <deque>

#include "catalog/open.h"
#include "core/fail.h"
#include "ops/measure/diff_values.h"
#include "storage/ties.h"
#include "storage/views.h"

namespace tensorctl {
namespace {

/// The tensor as it reads once it has been stored in fewer bits.
Tensor after_storing(Tensor tensor, DType stored, RoundingMode mode) {
  if (tensor.sparse) {
    auto parts = std::make_shared<Sparse>(*tensor.sparse);
    parts->values = after_storing(parts->values, stored, mode);
    tensor.sparse = std::move(parts);
    return tensor;
  }
  const std::uint64_t count = tensor.element_count();
  tensor.storage =
      converted(converted(gathered(tensor), tensor.dtype, stored, count, mode), stored, tensor.dtype, count);
  tensor.byte_offset = 0;
  tensor.strides.clear();
  return tensor;
}

void require_same_values(const Checkpoint& found, const Checkpoint& expected, const SaveOptions& options) {
  std::deque<Tensor> rounded;
  std::vector<TensorPair> pairs;
  // A format for one array has no place for its name, nor has a graph for those of some of its constants.
  const bool keeps_order =
      expected.tensors().size() == found.tensors().size() && (found.tensors().size() == 1 || found.graph);
  for (const Tensor& tensor : expected.tensors()) {
    const Tensor* copy = found.find(tensor.name);
    if (copy == nullptr && keeps_order) copy = &found.tensors()[pairs.size()];
    if (copy == nullptr || copy->dtype != tensor.dtype || copy->shape != tensor.shape) {
      in_tensor(tensor.name, [] { fail(ErrorCode::corrupt, "it is missing, or has another dtype or shape"); });
    }
    const StoragePtr& storage = holder_of(*copy).storage;
    const std::optional<DType> stored = storage && options.store_as ? storage->encoding().stored_dtype : std::nullopt;
    pairs.push_back({stored ? &rounded.emplace_back(after_storing(tensor, *stored, options.rounding)) : &tensor, copy});
  }
  const std::vector<Difference> differences = compare_pairs(pairs, std::nullopt, options.threads);
  for (std::size_t index = 0; index < pairs.size(); ++index) {
    if (differences[index].mismatched == 0) continue;
    in_tensor(pairs[index].a->name, [&] {
      fail(ErrorCode::corrupt, "{} came back changed", count_text(differences[index].mismatched, "value"));
    });
  }
}

[[noreturn]] void fail_output(const Location& output, std::string_view problem, const Error& cause) {
  Error explained(cause.code(), text("{}, so nothing was replaced: {}", problem, cause.detail()));
  explained.add_file(output.label());
  if (const std::optional<std::string>& tensor = cause.tensor()) explained.add_tensor(*tensor);
  throw std::move(explained);
}

/// What a tree of values adds to an index.
struct TreeSize {
  std::uint64_t values = 0;
  std::uint64_t bytes = 0;
  std::uint64_t depth = 0;

  void add(const Value& value, std::uint64_t level) {
    ++values;
    depth = std::max(depth, level);
    if (const auto* content = value.get_if<std::string>()) {
      bytes += content->size();
    } else if (const auto* blob = value.get_if<Blob>()) {
      bytes += blob->bytes.size();
    } else if (const std::vector<Value>* items = value.find_items()) {
      for (const Value& item : *items) add(item, level + 1);
    } else if (const auto* map = value.get_if<Map>()) {
      for (const MapEntry& entry : map->entries) {
        add(entry.key, level + 1);
        add(entry.value, level + 1);
      }
    } else if (const auto* object = value.get_if<Object>()) {
      for (const Value& argument : object->arguments) add(argument, level + 1);
      if (object->state) add(*object->state, level + 1);
    }
  }
};

}  // namespace

bool may_pass_limits(const Checkpoint& checkpoint, const Limits& limits) {
  // A pickle needs the most: some thirty values for a tensor, and a few values or levels for each one of ours.
  constexpr std::uint64_t values_per_tensor = 40;
  constexpr std::uint64_t growth = 4;
  // JSON escapes a byte in up to six.
  constexpr std::uint64_t text_growth = 16;
  TreeSize size;
  size.add(checkpoint.metadata, 0);
  for (const Tensor& tensor : checkpoint.tensors()) size.bytes += tensor.name.size();
  return size.values * growth + checkpoint.tensors().size() * values_per_tensor > limits.max_values ||
         size.depth * growth > limits.max_nesting || size.bytes * text_growth > limits.max_index_bytes;
}

void require_within_limits(const Location& written, const Location& output, const Limits& limits) {
  try {
    static_cast<void>(load(written, {.limits = limits}));
  } catch (const Error& error) {
    if (error.code() == ErrorCode::limit) fail_output(output, "it would not load", error);
  }
}

void read_back(const Location& written, const Location& output, const Checkpoint& expected,
               const SaveOptions& options) {
  try {
    const Checkpoint found = load(written, {.limits = no_limits, .moved_base = options.base});
    require_same_values(found, expected, options);
    for (const SourceFile& file : found.origin.files) {
      if (file.check_remainder) file.check_remainder();
    }
  } catch (const Error& error) {
    fail_output(output, "the check failed", error);
  }
}

void require_it_opens(const Location& written, const Location& output, std::size_t tensor_count) {
  try {
    if (const std::size_t found = load(written, {.limits = no_limits}).tensors().size(); found < tensor_count)
      fail(ErrorCode::corrupt, "it has {} of the {}", found, count_text(tensor_count, "tensor"));
  } catch (const Error& error) {
    // Whoever may write a file need not be allowed to read it.
    if (error.code() != ErrorCode::io)
      fail_output(output, "it would not read back (is the input's graph damaged?)", error);
  }
}

}  // namespace tensorctl
