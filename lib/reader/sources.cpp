#include "reader/sources.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "core/checked.h"
#include "formats/kit/diagnose.h"
#include "formats/safetensors/safetensors_reader.h"
#include "io/local/read/file_range.h"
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

std::uint64_t regular_file_size(const Descriptor& file, const std::string& label) {
  struct stat status {};
  if (!file.is_open() || ::fstat(file.get(), &status) != 0) fail_with_errno(label, "open");
  if (!S_ISREG(status.st_mode)) {
    in_file(label, [&] {
      fail(ErrorCode::unsupported, "this is a {}, and the embedded reader opens one regular file",
           S_ISDIR(status.st_mode) ? "folder" : "pipe or device");
    });
  }
  return static_cast<std::uint64_t>(status.st_size);
}

[[noreturn]] void fail_other_format(const Input& input) {
  constexpr std::string_view advice =
      "the embedded reader opens .tckpt and safetensors files, which \"tensorctl convert\" makes";
  for (const std::string_view start : {"PK\x03\x04", "\x80\x02", "\x80\x04", "\x93NUMPY", "GGUF", "{"}) {
    if (input.head.starts_with(start)) fail(ErrorCode::unsupported, "this is another format; {}", advice);
  }
  try {
    fail_unrecognised(input);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    fail(error.code(), "{}; {}", error.detail(), advice);
  }
}

Checkpoint open_base_file(const std::filesystem::path& path, const LoadOptions& options) {
  return read_index(path_input(path, options));
}

}  // namespace

Input path_input(const std::filesystem::path& path, const LoadOptions& options) {
  const std::string label = path.string();
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  const std::uint64_t byte_size = regular_file_size(file, label);
  Input input = make_input(open_file_range(std::move(file), 0, byte_size, options.map, label), label, options);
  input.path = path;
  return input;
}

Input descriptor_input(int descriptor, std::uint64_t offset, std::uint64_t byte_size, const std::string& label,
                       const LoadOptions& options) {
  Descriptor file(::fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
  if (const std::uint64_t file_size = regular_file_size(file, label); !fits_within(offset, byte_size, file_size)) {
    in_file(label, [&] {
      fail(ErrorCode::invalid_argument, "{} bytes at offset {} are outside a file of {} bytes", byte_size, offset,
           file_size);
    });
  }
  return make_input(open_file_range(std::move(file), offset, byte_size, options.map, label), label, options);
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
                       : native::read_checkpoint(input.file, input.label, input.options, {input.path, open_base_file});
    checkpoint.origin.format = is_safetensors ? safetensors::input_format.name : "tckpt";
    return checkpoint;
  });
}

}  // namespace tensorctl::embedded
