// A joblib file is a pickle, which may be compressed as a whole. The pickle's parser knows its arrays.
#include "formats/joblib/format.h"

#include "containers/packed/unpacked.h"
#include "formats/pytorch/torch_file.h"

namespace tensorctl::joblib {
namespace {

constexpr std::string_view ending = ".joblib";

/// One whose first array comes late and that has another name is read all the same, as any pickle.
bool probe(const Input& input) {
  constexpr std::size_t enough_for_a_pickle = 16;
  if (const std::optional<Packing> packing = find_packing(input.head))
    return pickle::starts_as_pickle(unpack_head(input.head, *packing, enough_for_a_pickle));
  return pickle::starts_as_pickle(input.head) &&
         (input.label.ends_with(ending) || input.head.find("joblib.numpy_pickle") != std::string::npos);
}

Input unpacked_input(const Input& input, Packing packing) {
  // Each unpacked byte can become a value.
  constexpr std::uint64_t bytes_of_a_value = 128;
  LoadOptions options = input.options;
  Limits& limits = options.limits;
  if (std::uint64_t memory = 0; !__builtin_mul_overflow(input.file->size(), limits.max_expansion, &memory))
    limits.max_values =
        std::min(limits.max_values, memory / bytes_of_a_value + limits.max_repeated_bytes / bytes_of_a_value);
  return make_input(unpack_for_seeking(*input.file, packing, limits, input.label), input.label, options);
}

Checkpoint open(const Input& input) {
  const std::optional<Packing> packing = find_packing(input.head);
  Checkpoint checkpoint = pytorch::read_whole_file(packing ? unpacked_input(input, *packing) : input).finish();
  // Unpacking has checked the stream's own checksum.
  checkpoint.origin.files.front() = input.source_file(packing == Packing::zlib);
  return checkpoint;
}

const InputFormat input_format{.name = "joblib", .evidence = Evidence::contents, .probe = probe, .open = open};

}  // namespace

Format describe_format() { return {.readers = {&input_format}, .endings = {{ending, NameKind::loose_weights}}}; }

}  // namespace tensorctl::joblib
