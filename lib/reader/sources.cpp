// Makes an input of each kind of source, and opens bases as regular files.
#include "reader/sources.h"

#include <algorithm>
#include <array>

#include "core/ascii.h"
#include "core/checked.h"
#include "formats/kit/diagnose.h"
#include "formats/safetensors/safetensors_reader.h"
#include "io/local/read/regular_files.h"
#include "native/read/reader.h"

namespace tensorctl::embedded {
namespace {

class CallbackStorage final : public Storage {
 public:
  CallbackStorage(std::uint64_t byte_size, ReadFunction read, std::string label)
      : size_(byte_size), read_(std::move(read)), label_(std::move(label)) {}

  [[nodiscard]] std::uint64_t size() const override { return size_; }

 private:
  void do_read(std::uint64_t offset, MutableBytes into) const override {
    in_file(label_, [&] { read_(offset, into); });
  }

  std::uint64_t size_;
  ReadFunction read_;
  std::string label_;
};

/// The reader has no catalog to ask, since that would link every format.
bool is_named_as_weights(std::string_view label) {
  constexpr auto endings = std::to_array<std::string_view>(
      {".tckpt", ".safetensors", ".sft", ".bin", ".pt", ".pth", ".ckpt", ".npy", ".npz", ".gguf", ".onnx", ".bigdl"});
  const std::string lower = lower_case(label);
  return std::any_of(endings.begin(), endings.end(), [&](std::string_view ending) { return lower.ends_with(ending); });
}

[[noreturn]] void fail_other_format(const Input& input) {
  constexpr std::string_view advice =
      "the embedded reader opens .tckpt and safetensors files, which \"tensorctl convert\" makes";
  for (const std::string_view start : {"PK\x03\x04", "\x80\x02", "\x80\x04", "\x93NUMPY", "GGUF", "{"}) {
    if (input.head.starts_with(start)) fail(ErrorCode::unsupported, "this is another format; {}", advice);
  }
  try {
    fail_unrecognised(input, is_named_as_weights(input.label) ? NameKind::weights : NameKind::other);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    fail(error.code(), "{}; {}", error.detail(), advice);
  }
}

Location regular_file_at(const std::filesystem::path& path) { return {std::make_shared<RegularFiles>(), path}; }

Input input_at(const Location& place, const LoadOptions& options) {
  Input input = make_input(place.open(open_options(options)), place.key().string(), options);
  input.place = place;
  return input;
}

constexpr Opener reader_opener{regular_file_at, [](const Location& place, const LoadOptions& options) {
                                 return read_index(input_at(place, options));
                               }};

}  // namespace

Input path_input(const std::filesystem::path& path, const LoadOptions& options) {
  return input_at(regular_file_at(path), options);
}

Input descriptor_input(int descriptor, std::uint64_t offset, std::uint64_t byte_size, const std::string& label,
                       const LoadOptions& options) {
  return make_input(open_descriptor_range(descriptor, offset, byte_size, open_options(options), label), label, options);
}

Input callback_input(std::uint64_t byte_size, ReadFunction read, const std::string& label, const LoadOptions& options) {
  if (!read) fail(ErrorCode::invalid_argument, "the read function is null");
  if (byte_size > max_size) fail(ErrorCode::invalid_argument, "no file has {} bytes", byte_size);
  return make_input(std::make_shared<CallbackStorage>(byte_size, std::move(read), label), label, options);
}

Checkpoint read_index(const Input& input) {
  return in_file(input.label, [&] {
    const bool starts_as_native = native::starts_as_native(as_bytes(input.head));
    const bool is_safetensors = !starts_as_native && safetensors::input_format.probe(input);
    if (!starts_as_native && !is_safetensors && !native::ends_as_native(*input.file)) fail_other_format(input);
    Checkpoint checkpoint =
        is_safetensors ? safetensors::input_format.open(input)
                       : native::read_checkpoint(input.file, input.label, input.options, {input.place, reader_opener});
    if (is_safetensors) checkpoint.origin.format = safetensors::input_format.name;
    return checkpoint;
  });
}

}  // namespace tensorctl::embedded
