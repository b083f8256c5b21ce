// What the catalog knows of Orbax.
#include "formats/orbax/format.h"

#include "core/fail.h"
#include "formats/orbax/ocdbt.h"
#include "formats/orbax/orbax_folders.h"
#include "formats/orbax/orbax_reader.h"

namespace tensorctl::orbax {
namespace {

bool probe(const Input& input) {
  const std::string name = input.place.name();
  return name == tree_name || name == step_mark || input.head.starts_with(manifest_magic) ||
         (input.stands_for_folder && is_aggregate(input));
}

Checkpoint open(const Input& input) {
  if (!input.stands_for_folder)
    fail(ErrorCode::invalid_argument, "this is one file of an Orbax checkpoint; name the folder that it lies in");
  return read_orbax_folder(input);
}

const InputFormat input_format{.name = "orbax",
                               .evidence = Evidence::name,
                               .probe = probe,
                               .open = open,
                               .find_entry = find_entry,
                               .sort_subfolders = sort_subfolders};

}  // namespace

Format describe_format() { return {.readers = {&input_format}}; }

}  // namespace tensorctl::orbax
