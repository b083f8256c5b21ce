// Opens the ranks' files, and assembles each tensor from its pieces.
#include "formats/tckpt/set_reader.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/checked.h"
#include "core/values/path_tree.h"
#include "core/values/typed_values.h"
#include "formats/kit/file_names.h"
#include "formats/tckpt/other_writer.h"
#include "io/origin_places.h"
#include "io/read_hints.h"
#include "native/read/reader.h"
#include "storage/views.h"
#include "tensorctl/content.h"

namespace tensorctl::rank_set {
namespace {

[[noreturn]] void fail_incomplete() {
  fail(ErrorCode::not_found,
       "the distributed checkpoint is incomplete: its index {} is missing (a save that did not finish?)",
       quote(index_name));
}

/// The bases of the ranks at one depth of their chains count as one base, which is the folder that holds them.
void add_chain(const Origin& rank, Origin& whole) {
  for (std::size_t depth = 0; depth < rank.bases.size(); ++depth) {
    BaseLink link = rank.bases[depth];
    if (const Location base = location_of(link); !link.format.empty() && is_rank_file_name(base.name())) {
      link.path = base.folder().label();
      link.format = input_format.name;
    }
    if (depth == whole.bases.size()) {
      whole.bases.push_back(std::move(link));
      continue;
    }
    BaseLink& known = whole.bases[depth];
    if (known.format.empty()) return;
    if (link.format.empty()) {
      known = std::move(link);
      whole.bases.resize(depth + 1);
    } else if (std::find(known.files.begin(), known.files.end(), link.files.front()) == known.files.end()) {
      known.files.insert(known.files.end(), link.files.begin(), link.files.end());
      known.byte_size += link.byte_size;
    }
  }
  whole.notes.insert(whole.notes.end(), rank.notes.begin(), rank.notes.end());
}

class SetReader {
 public:
  explicit SetReader(const Input& input)
      : limits_(input.options.limits), index_(decode_index(*input.file, input.options.limits)) {
    whole_.origin.folder = input.place.folder().label();
    whole_.origin.files.push_back(input.source_file(true));
    ranks_.resize(index_.files.size());
    for_each_at_once(input.place, ranks_.size(), [&](std::size_t rank) {
      ranks_[rank] = open_rank_file(input.place.folder(), index_.files[rank], input.options, *input.opener);
    });
    for (const Checkpoint& rank : ranks_) {
      whole_.origin.files.push_back(rank.origin.files.front());
      add_chain(rank.origin, whole_.origin);
    }
  }

  Checkpoint read() && {
    // Tensors first, so that they keep their names if one inside a value has the same.
    for (const SetEntry& entry : index_.entries) {
      if (entry.dtype) in_tensor(entry.name, [&] { add_tensor(*entry.dtype, entry); });
    }
    PathTree tree;
    for (const SetEntry& entry : index_.entries) {
      Value value = entry.dtype ? Value(TensorRef{entry.name}) : read_value(entry);
      if (!tree.add(entry.path, value) && !tree.add(std::array{Value(entry.name)}, value)) {
        fail(ErrorCode::corrupt, "the index has no place for {}", quote(entry.name));
      }
    }
    whole_.metadata = std::move(tree).finish();
    if (!ranks_.empty()) add_attached_metadata(ranks_.back().metadata);
    return std::move(whole_);
  }

 private:
  /// Where a piece lies, in the tensor and in memory. Tensors whose pieces all agree were tied when they were saved.
  using PieceView = std::tuple<Shape, Shape, std::uintptr_t, std::uint64_t, Shape, DType, bool, bool>;

  void add_tensor(DType dtype, const SetEntry& entry) {
    std::vector<Box> boxes;
    std::set<PieceView> views;
    for (const SetPiece& piece : entry.pieces) {
      const Tensor& part = piece_in(ranks_[piece.file], dtype, piece);
      if (!used_.insert(&part).second) fail(ErrorCode::corrupt, "the index uses {} twice", quote(part.name));
      boxes.push_back({content_of(part), piece.start, piece.shape});
      views.emplace(piece.start, piece.shape, reinterpret_cast<std::uintptr_t>(part.storage.get()), part.byte_offset,
                    part.strides, dtype, part.conjugate, part.negate);
    }
    StoragePtr& storage = storage_of_views_[std::move(views)];
    if (!storage) storage = assembled(dtype, entry.shape, std::move(boxes));
    whole_.add({.name = entry.name, .dtype = dtype, .shape = entry.shape, .storage = storage}, limits_);
  }

  /// The last file may carry metadata of the whole set, under marked keys that no entry names.
  void add_attached_metadata(const Value& of_rank) {
    const Map* theirs = of_rank.get_if<Map>();
    if (theirs == nullptr) return;
    for (const MapEntry& entry : theirs->entries) {
      if (entry.key.exact_type != added::attached) continue;
      if (whole_.metadata.is_null()) whole_.metadata = Map();
      if (auto* ours = std::get_if<Map>(&whole_.metadata.data))
        ours->entries.push_back({entry.key, without_tensors(entry.value)});
    }
  }

  Value read_value(const SetEntry& entry) {
    const Checkpoint& rank = ranks_[entry.pieces.front().file];
    Value value = value_in(rank, entry.name);
    adopt_tensors(value, rank);
    return value;
  }

  void adopt_tensors(Value& value, const Checkpoint& rank) {
    if (auto* reference = std::get_if<TensorRef>(&value.data)) {
      reference->name = whole_.add_with_unique_name(rank.at(reference->name), limits_).name;
    } else if (auto* list = std::get_if<List>(&value.data)) {
      for (Value& item : list->items) adopt_tensors(item, rank);
    } else if (auto* tuple = std::get_if<Tuple>(&value.data)) {
      for (Value& item : tuple->items) adopt_tensors(item, rank);
    } else if (auto* map = std::get_if<Map>(&value.data)) {
      for (MapEntry& entry : map->entries) adopt_tensors(entry.value, rank);
    } else if (auto* object = std::get_if<Object>(&value.data)) {
      for (Value& argument : object->arguments) adopt_tensors(argument, rank);
      if (!object->state) return;
      auto state = std::make_shared<Value>(*object->state);
      adopt_tensors(*state, rank);
      object->state = std::move(state);
    }
  }

  const Limits& limits_;
  SetIndex index_;
  std::vector<Checkpoint> ranks_;
  Checkpoint whole_;
  std::set<const Tensor*> used_;
  std::map<std::set<PieceView>, StoragePtr> storage_of_views_;
};

bool probe_index(const Input& input) { return starts_as_index(input.head) || input.place.name() == index_name; }

Checkpoint open_set(const Input& input) {
  if (input.place.is_nowhere())
    fail(ErrorCode::invalid_argument, "a distributed checkpoint must be opened by its folder");
  Checkpoint whole = SetReader(input).read();
  if (const auto others = find_torch_indexes(input.place.folder()); !others.empty()) {
    whole.origin.unread.push_back(
        {others.front().label(), "the folder also holds a checkpoint from torch's own writer, which was not read"});
  }
  return whole;
}

std::optional<Location> find_index(const Folder& folder) {
  if (folder.has(index_name)) {
    require_no_later_save(folder.place);
    return folder.place / index_name;
  }
  const bool was_begun =
      folder.has(marker_name) || std::any_of(folder.names.begin(), folder.names.end(), is_rank_file_name);
  // Until a first save commits, a checkpoint from torch's own writer is still the folder's.
  if (was_begun && find_torch_indexes(folder.place).empty()) fail_incomplete();
  return std::nullopt;
}

constexpr Opener refuses_bases{.locate = [](const std::filesystem::path& /*given*/) { return Location(); },
                               .open = [](const Location& /*base*/, const LoadOptions& /*options*/) -> Checkpoint {
                                 fail(ErrorCode::corrupt,
                                      "in a set of version 1, the file of a rank cannot have a base");
                               }};

}  // namespace

const InputFormat input_format{.name = "tcset",
                               .evidence = Evidence::magic_number,
                               .probe = probe_index,
                               .open = open_set,
                               .find_entry = find_index};

SetIndex read_index(const Location& folder, const LoadOptions& options) {
  const Location index = folder / index_name;
  if (!index.is_missing()) {
    in_file(folder.label(), [&] { require_no_later_save(folder); });
  } else if (!folder.is_missing()) {
    in_file(folder.label(), fail_incomplete);
  }
  return in_file(index.label(), [&] { return decode_index(*index.open(), options.limits); });
}

void require_set_opens(const Location& folder, StoragePtr index, const Opener& opener) {
  Input input = make_input(std::move(index), (folder / index_name).label(), {}, &opener);
  input.place = folder / index_name;
  static_cast<void>(SetReader(input).read());
}

Checkpoint open_rank_file(const Location& folder, const RankFile& file, const LoadOptions& options,
                          const Opener& opener) {
  const Location place = folder.inside(file.name);
  return in_file(place.label(), [&] {
    if (place.is_missing())
      fail(ErrorCode::not_found, "this file of the distributed checkpoint is missing (incomplete copy?)");
    const StoragePtr bytes = place.open(open_options(options));
    if (bytes->size() < file.byte_size && !(file.may_have_base && native::ends_as_native(*bytes)))
      fail_cut_off("the rank's data", file.byte_size, bytes->size());
    const RankFile found = identify(file.name, *bytes);
    const bool is_as_written = found.byte_size == file.byte_size && found.manifest_checksum == file.manifest_checksum;
    if (is_as_written || file.may_have_base) {
      Checkpoint rank =
          native::read_checkpoint(bytes, place.label(), options, {place, file.may_have_base ? opener : refuses_bases});
      const Value* own_name = rank.metadata.find(own_name_key);
      if (is_as_written || (own_name != nullptr && *own_name == Value(file.name))) return rank;
    }
    fail(ErrorCode::corrupt, "this is not the file that the index was written for (damaged, or from another save?)");
  });
}

const Tensor& piece_in(const Checkpoint& rank, DType dtype, const SetPiece& piece) {
  const Tensor* tensor = rank.find(piece.tensor);
  if (tensor != nullptr && tensor->dtype == dtype && tensor->shape == piece.shape) return *tensor;
  Error error(ErrorCode::corrupt, text("the index expects {} here, as {} {}", quote(piece.tensor), to_string(dtype),
                                       shape_text(piece.shape)));
  error.add_file(rank.origin.files.front().path);
  throw std::move(error);
}

const Value& value_in(const Checkpoint& rank, std::string_view name) {
  if (const Value* value = rank.metadata.find(name)) return *value;
  Error error(ErrorCode::corrupt, text("the index expects the value {} here", quote(name)));
  error.add_file(rank.origin.files.front().path);
  throw std::move(error);
}

}  // namespace tensorctl::rank_set
