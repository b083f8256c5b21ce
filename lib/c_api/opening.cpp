// The C functions that open and close a reader, and describe what it holds.
#include <system_error>

#include "c_api/boundary.h"
#include "os/paths.h"

namespace tensorctl::c_api {
namespace {

ReaderOptions reader_options(const tensorctl_open_options* given) {
  const auto options = options_or_defaults(given, offsetof(tensorctl_open_options, moved_base) + sizeof(char*));
  constexpr std::uint64_t known = TENSORCTL_SKIP_VERIFICATION | TENSORCTL_NO_MAPPING | TENSORCTL_REQUIRE_ZERO_COPY;
  if ((options.flags & ~known) != 0) {
    fail(ErrorCode::unsupported, "the flags {:#x} need a newer tensorctl", options.flags & ~known);
  }
  ReaderOptions result{.verify = (options.flags & TENSORCTL_SKIP_VERIFICATION) == 0,
                       .map = (options.flags & TENSORCTL_NO_MAPPING) == 0,
                       .require_zero_copy = (options.flags & TENSORCTL_REQUIRE_ZERO_COPY) != 0,
                       .alignment = std::max(options.alignment, 1U),
                       .threads = options.threads == TENSORCTL_ALL_CORES ? 0 : std::max(options.threads, 1U),
                       .label = options.label == nullptr ? "" : options.label};
  const auto take = [](std::uint64_t& limit, std::uint64_t wanted) { limit = wanted == 0 ? limit : wanted; };
  take(result.limits.max_index_bytes, options.max_index_bytes);
  take(result.limits.max_tensors, options.max_tensors);
  take(result.limits.max_rank, options.max_rank);
  take(result.limits.max_name_bytes, options.max_name_bytes);
  take(result.limits.max_nesting, options.max_nesting);
  take(result.limits.max_values, options.max_values);
  take(result.limits.max_chunk_bytes, options.max_chunk_bytes);
  take(result.limits.max_bases, options.max_bases);
  if (options.moved_base != nullptr) result.moved_base = os::path_from_utf8(options.moved_base);
  result.extra_format = reinterpret_cast<const ReaderFormat*>(options.extra_format);
  return result;
}

template <class Open>
tensorctl_status open_reader(const tensorctl_open_options* options, tensorctl_reader** reader, tensorctl_error* error,
                             const Open& open) {
  return make_handle(reader, error, [&] { return new tensorctl_reader{open(reader_options(options))}; });
}

}  // namespace
}  // namespace tensorctl::c_api

using namespace tensorctl;
using namespace tensorctl::c_api;

const tensorctl_format* tensorctl_gguf_format() { return reinterpret_cast<const tensorctl_format*>(gguf_format()); }

tensorctl_status tensorctl_open(const char* path, const tensorctl_open_options* options, tensorctl_reader** reader,
                                tensorctl_error* error) {
  return open_reader(options, reader, error, [&](const ReaderOptions& chosen) {
    return Reader::open(os::path_from_utf8(required(path, "path")), chosen);
  });
}

tensorctl_status tensorctl_open_memory(const void* file, size_t byte_size, const tensorctl_open_options* options,
                                       tensorctl_reader** reader, tensorctl_error* error) {
  return open_reader(options, reader, error, [&](const ReaderOptions& chosen) {
    return Reader::open_memory(bytes_from_c(file, byte_size, "file"), chosen);
  });
}

tensorctl_status tensorctl_open_descriptor(int descriptor, uint64_t offset, uint64_t byte_size,
                                           const tensorctl_open_options* options, tensorctl_reader** reader,
                                           tensorctl_error* error) {
  return open_reader(options, reader, error, [&](const ReaderOptions& chosen) {
    return Reader::open_descriptor(descriptor, offset, byte_size, chosen);
  });
}

tensorctl_status tensorctl_open_callback(tensorctl_read_function read, void* context, uint64_t byte_size,
                                         const tensorctl_open_options* options, tensorctl_reader** reader,
                                         tensorctl_error* error) {
  const auto read_or_throw = [read, context](std::uint64_t offset, MutableBytes into) {
    if (const int number = read(context, offset, into.data(), into.size()); number != 0) {
      fail(ErrorCode::io, "cannot read {} at byte {}: {}", count_text(into.size(), "byte"), offset,
           std::generic_category().message(number));
    }
  };
  return open_reader(options, reader, error, [&](const ReaderOptions& chosen) {
    required(read, "read");
    return Reader::open_callback(byte_size, read_or_throw, chosen);
  });
}

void tensorctl_close(tensorctl_reader* reader) { delete reader; }
