#pragma once

#include "core/checked.h"
#include "core/storages.h"
#include "formats/tckpt/set_writer.h"
#include "io/local/write/local_transaction.h"
#include "support/support.h"

namespace tensorctl::testing {

/// Two ranks, each with one column of [[0, 1], [2, 3]] + `offset`. The set is not committed.
inline rank_set::SetIndex write_ranks(const fs::path& folder, float offset = 0,
                                      FileSystem& file_system = real_file_system()) {
  rank_set::SetIndex index{
      .entries = {{"model.w", {"model", "w"}, DType::f32, {2, 2}}, {.name = "step", .pieces = {{.file = 1}}}}};
  for (const std::uint32_t rank : {0U, 1U}) {
    const float first = offset + static_cast<float>(rank);
    Checkpoint part = checkpoint_of({make_tensor<float>("column", {2, 1}, {first, first + 2})});
    part.metadata.set("step", 7);
    const std::string name = rank_set::fresh_file_name(rank);
    const std::string bytes = saved(part);
    LocalTransaction transaction({.sync = &file_system != &real_file_system()}, file_system);
    transaction.create(folder / name).write(as_bytes(bytes));
    transaction.commit();
    index.files.push_back(rank_set::identify(name, *storage_of(bytes)));
    index.entries[0].pieces.push_back({rank, "column", {0, rank}, {2, 1}});
  }
  return index;
}

}  // namespace tensorctl::testing
