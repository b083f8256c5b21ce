// Makes an input of each kind of source, and opens shards and bases as regular files.
#include "reader/sources.h"

#include <algorithm>
#include <array>

#include "core/ascii.h"
#include "core/checked.h"
#include "formats/kit/diagnose.h"
#include "formats/kit/shard_set.h"
#include "formats/safetensors/safetensors_reader.h"
#include "io/local/read/regular_files.h"
#include "native/read/reader.h"
#include "reader/folder_entry.h"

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
  if (input.head.starts_with("GGUF")) {
    fail(ErrorCode::unsupported,
         "this is a GGUF file, which the embedded reader opens only if the app asks for it with extra_format");
  }
  for (const std::string_view start : {"PK\x03\x04", "\x80\x02", "\x80\x04", "\x93NUMPY", "{"}) {
    if (input.head.starts_with(start)) fail(ErrorCode::unsupported, "this is another format; {}", advice);
  }
  try {
    fail_unrecognised(input, is_named_as_weights(input.label) ? NameKind::weights : NameKind::other);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    fail(error.code(), "{}; {}", error.detail(), advice);
  }
}

Input file_input(const Location& place, const LoadOptions& options) {
  Input input = make_input(place.open(open_options(options)), place.label(), options);
  input.place = place;
  return input;
}

constexpr Opener reader_opener{regular_file_at, [](const Location& place, const LoadOptions& options) {
                                 return read_index(input_at(place, options), nullptr);
                               }};

Checkpoint read_as(const InputFormat& format, const Input& input) {
  Checkpoint checkpoint = format.open(input);
  checkpoint.origin.format = format.name;
  return checkpoint;
}

Checkpoint read_file(const Input& input, const ReaderFormat* extra) {
  return in_file(input.label, [&] {
    if (!native::starts_as_native(as_bytes(input.head))) {
      if (extra != nullptr && extra->input.probe(input)) return read_as(extra->input, input);
      if (safetensors::input_format.probe(input)) return read_as(safetensors::input_format, input);
      if (!native::ends_as_native(*input.file)) fail_other_format(input);
    }
    return native::read_checkpoint(input.file, input.label, input.options,
                                   {input.place, extra != nullptr ? extra->opener : reader_opener});
  });
}

Checkpoint read_shards(const Input& index, const ReaderFormat* extra) {
  ShardSet set(index);
  set.require_all_shards();
  for (const auto& [name, tensors] : set.shards())
    set.add(name, read_file(file_input(index.place.folder().inside(name), index.options), extra));
  return set.take_whole();
}

}  // namespace

Location regular_file_at(const std::filesystem::path& path) { return {std::make_shared<RegularFiles>(), path}; }

Input input_at(const Location& place, const LoadOptions& options) {
  if (!place.is_folder()) return file_input(place, options);
  return file_input(in_file(place.label(), [&] { return entry_of_folder(place); }), options);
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

Checkpoint read_index(const Input& input, const ReaderFormat* extra) {
  // The length that starts a safetensors file may happen to read as "{".
  if (safetensors::input_format.probe(input) || !looks_like_shard_index(input)) return read_file(input, extra);
  return in_file(input.label, [&] { return read_shards(input, extra); });
}

}  // namespace tensorctl::embedded
