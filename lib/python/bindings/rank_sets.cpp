// The records of a set's index cross as tuples, with their members in order.
#include "python/bindings/bindings.h"
#include "tensorctl/outputs.h"
#include "tensorctl/rank_set.h"

namespace tensorctl::python {
namespace {

nb::tuple file_tuple(const rank_set::RankFile& file) {
  return nb::make_tuple(file.name, file.byte_size, file.manifest_checksum, file.may_have_base);
}

rank_set::RankFile file_from(nb::handle file) {
  return {nb::cast<std::string>(file[0]), nb::cast<std::uint64_t>(file[1]), nb::cast<std::uint64_t>(file[2]),
          nb::cast<bool>(file[3])};
}

rank_set::SetPiece piece_from(nb::handle piece) {
  return {nb::cast<std::uint32_t>(piece[0]), nb::cast<std::string>(piece[1]), nb::cast<Shape>(piece[2]),
          nb::cast<Shape>(piece[3])};
}

nb::tuple read_set_index(const std::string& folder) {
  rank_set::SetIndex index;
  run_interruptibly([&] { index = rank_set::read_index(folder, {}); });
  nb::list files;
  for (const rank_set::RankFile& file : index.files) files.append(file_tuple(file));
  nb::list entries;
  for (const rank_set::SetEntry& entry : index.entries) {
    nb::list path;
    for (const Value& step : entry.path) path.append(to_node(step));
    nb::list pieces;
    for (const auto& piece : entry.pieces)
      pieces.append(nb::make_tuple(piece.file, piece.tensor, piece.start, piece.shape));
    entries.append(
        nb::make_tuple(entry.name, path, std::string(entry.dtype ? to_string(*entry.dtype) : ""), entry.shape, pieces));
  }
  return nb::make_tuple(files, entries);
}

Opened open_rank(const std::string& folder, nb::handle file, bool verify) {
  const rank_set::RankFile expected = file_from(file);
  Opened opened;
  run_interruptibly([&] { opened.checkpoint = rank_set::open_rank_file(folder, expected, {.verify = verify}); });
  return opened;
}

}  // namespace

rank_set::SetIndex set_index_of(nb::handle files, nb::handle entries) {
  rank_set::SetIndex index;
  for (const nb::handle file : files) index.files.push_back(file_from(file));
  for (const nb::handle given : entries) {
    rank_set::SetEntry entry{.name = nb::cast<std::string>(given[0]), .shape = nb::cast<Shape>(given[3])};
    for (const nb::handle step : nb::list(given[1])) entry.path.push_back(from_node(step));
    if (const auto dtype = nb::cast<std::string>(given[2]); !dtype.empty()) entry.dtype = dtype_named(dtype);
    for (const nb::handle piece : nb::list(given[4])) entry.pieces.push_back(piece_from(piece));
    index.entries.push_back(std::move(entry));
  }
  return index;
}

void bind_rank_sets(nb::module_& module) {
  module.attr("set_index_name") = std::string(rank_set::index_name);
  module.attr("set_marker_name") = std::string(rank_set::marker_name);
  module.attr("own_name_key") = std::string(rank_set::own_name_key);
  module.def("fresh_rank_file_name", rank_set::fresh_file_name);
  module.def("identify_rank_file", [](const std::string& folder, const std::string& name) {
    rank_set::RankFile file;
    run_interruptibly([&] { file = rank_set::identify(folder, name); });
    return file_tuple(file);
  });
  module.def("has_torch_checkpoint", [](const std::string& folder) {
    bool has_one = false;
    run_interruptibly([&] { has_one = rank_set::has_torch_checkpoint(folder); });
    return has_one;
  });
  module.def("mark_unfinished_set", [](const std::string& folder) {
    run_interruptibly([&] { replace_file(std::filesystem::path(folder) / rank_set::marker_name, ""); });
  });
  module.def("is_url", [](const std::string& path) { return is_url(path); });
  module.def("sync_folder",
             [](const std::string& folder) { run_interruptibly([&] { rank_set::sync_folder(folder); }); });
  module.def("commit_set", [](const std::string& folder, nb::handle files, nb::handle entries, bool sync) {
    const rank_set::SetIndex index = set_index_of(files, entries);
    run_interruptibly([&] { rank_set::commit(folder, index, sync); });
  });
  module.def("base_of_rank", [](const std::string& base, std::uint32_t rank) {
    std::string found;
    run_interruptibly([&] { found = rank_set::base_of_rank(base, rank).string(); });
    return found;
  });
  module.def("read_set_index", read_set_index);
  module.def("open_rank_file", open_rank);
  module.def("piece_in", [](const Opened& rank, const std::string& dtype, nb::handle piece) {
    return Tensor(rank_set::piece_in(rank.checkpoint, dtype_named(dtype), piece_from(piece)));
  });
  module.def("value_in", [](const Opened& rank, const std::string& name) {
    return to_node(rank_set::value_in(rank.checkpoint, name));
  });
}

}  // namespace tensorctl::python
