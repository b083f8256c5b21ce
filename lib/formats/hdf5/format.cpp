// What the catalog knows of HDF5 and Keras.
#include "formats/hdf5/format.h"

#include <algorithm>

#include "formats/hdf5/hdf5_file.h"
#include "formats/hdf5/hdf5_reader.h"
#include "formats/hdf5/keras_files.h"

namespace tensorctl::hdf5 {
namespace {

constexpr auto plain_endings = std::to_array<std::string_view>({".h5", ".hdf5", ".mat"});

/// Other data may come before the superblock. So it does in a tar archive whose first member is an HDF5 file.
bool probe_after_user_block(const Input& input) {
  constexpr std::size_t tar_magic_at = 257;
  if (input.head.size() <= tar_magic_at || input.head.substr(tar_magic_at).starts_with("ustar")) return false;
  const bool is_named_so = std::any_of(plain_endings.begin(), plain_endings.end(),
                                       [&](std::string_view ending) { return input.label.ends_with(ending); });
  const StoragePtr searched = is_named_so ? input.file : borrow_storage(as_bytes(input.head));
  return find_superblock(*searched).has_value();
}

const InputFormat file_format{.name = "hdf5",
                              .evidence = Evidence::magic_number,
                              .probe = [](const Input& input) { return input.head.starts_with(signature); },
                              .open = read_hdf5};

const InputFormat user_block_format{
    .name = "hdf5", .evidence = Evidence::last_bytes, .probe = probe_after_user_block, .open = read_hdf5};

}  // namespace

Format describe_format() {
  return {.readers = {&file_format, &user_block_format, &keras_archive_format, &shard_index_format},
          .endings = {{".h5", NameKind::loose_weights}, {".keras", NameKind::loose_weights}}};
}

}  // namespace tensorctl::hdf5
