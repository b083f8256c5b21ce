// Recognises a Flax file, which has no magic number, and the index of its shards.
#include "formats/flax/format.h"

#include <algorithm>

#include "containers/msgpack/msgpack_tokens.h"
#include "formats/kit/arrays/msgpack_tree.h"
#include "formats/kit/arrays/shard_union.h"

namespace tensorctl::flax {
namespace {

constexpr std::string_view ending = ".msgpack";

/// flax.training.checkpoints gives its files no extension.
bool is_step_name(std::string_view name) { return find_number_between(name, "checkpoint_", "").has_value(); }

/// An array is extension 1, and in it a list of three that starts with a list.
bool has_array_start(std::string_view head) {
  constexpr std::string_view start = "\x01\x93";
  const std::size_t at = head.find(start);
  return at != std::string_view::npos && at + start.size() < head.size() && (head[at + start.size()] & 0xf0) == 0x90;
}

bool probe_file(const Input& input) {
  return msgpack::starts_as_map_of_names(input.head) &&
         (input.label.ends_with(ending) || is_step_name(input.place.name()) || has_array_start(input.head));
}

Checkpoint open_file(const Input& input) {
  Checkpoint checkpoint;
  checkpoint.origin.files.push_back(input.source_file(false));
  checkpoint.metadata = read_msgpack_tree(input, "", checkpoint);
  return checkpoint;
}

/// transformers joins the keys with "/".
bool has_listed(std::span<const std::string> names, const std::string& listed) {
  std::string name = listed;
  std::replace(name.begin(), name.end(), '/', '.');
  return std::binary_search(names.begin(), names.end(), name);
}

const InputFormat file_format{.name = "flax", .evidence = Evidence::header, .probe = probe_file, .open = open_file};

const InputFormat index_format{.name = "flax",
                               .evidence = Evidence::name,
                               .probe = [](const Input& input) { return input.label.ends_with(".msgpack.index.json"); },
                               .open =
                                   [](const Input& index) {
                                     return open_shard_union(index, {open_file, has_listed});
                                   }};

}  // namespace

Format describe_format() {
  return {.readers = {&file_format, &index_format},
          .endings = {{ending, NameKind::loose_weights}},
          .kind_of_part = [](std::string_view name) {
            return is_step_name(name) ? std::optional(NameKind::loose_weights) : std::nullopt;
          }};
}

}  // namespace tensorctl::flax
