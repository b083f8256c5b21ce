#include "formats/tckpt/set_reader.h"

#include <algorithm>
#include <map>
#include <set>

#include "catalog/layouts/model_folder.h"
#include "core/checked.h"
#include "core/values/path_tree.h"
#include "formats/kit/file_names.h"
#include "formats/tckpt/other_writer.h"
#include "io/local/read/file_source.h"
#include "native/read/reader.h"
#include "storage/views.h"
#include "tensorctl/content.h"

namespace tensorctl::rank_set {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_incomplete() {
  fail(ErrorCode::not_found,
       "the distributed checkpoint is incomplete: its index {} is missing (a save that did not finish?)",
       quote(index_name));
}

bool is_absent(const fs::path& path) {
  std::error_code error;
  return !fs::exists(path, error) && !error;
}

class SetReader {
 public:
  explicit SetReader(const Input& input)
      : limits_(input.options.limits), index_(decode_index(*input.file, input.options.limits)) {
    whole_.origin.folder = input.path.has_parent_path() ? input.path.parent_path().string() : ".";
    whole_.origin.files.push_back(input.source_file(true));
    for (const RankFile& file : index_.files) {
      ranks_.push_back(open_rank_file(input.path.parent_path(), file, input.options));
      whole_.origin.files.push_back(ranks_.back().origin.files.front());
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

bool probe_index(const Input& input) { return starts_as_index(input.head) || input.path.filename() == index_name; }

Checkpoint open_set(const Input& input) {
  if (input.path.empty()) fail(ErrorCode::invalid_argument, "a distributed checkpoint must be opened by its folder");
  Checkpoint whole = SetReader(input).read();
  if (const auto others = find_torch_indexes(whole.origin.folder); !others.empty()) {
    whole.origin.unread.push_back(
        {others.front().string(), "the folder also holds a checkpoint from torch's own writer, which was not read"});
  }
  return whole;
}

std::optional<fs::path> find_index(const fs::path& folder) {
  if (std::error_code ignored; !fs::is_directory(folder, ignored)) return std::nullopt;
  if (!is_absent(folder / index_name)) {
    require_no_later_save(folder);
    return folder / index_name;
  }
  // Until a first save commits, a checkpoint from torch's own writer is still the folder's.
  if (!find_torch_indexes(folder).empty()) return std::nullopt;
  const std::vector<std::string> names = list_folder(folder);
  if (!is_absent(folder / marker_name) || std::any_of(names.begin(), names.end(), is_rank_file_name)) fail_incomplete();
  return std::nullopt;
}

}  // namespace

const InputFormat input_format{.name = "tcset", .probe = probe_index, .open = open_set, .find_entry = find_index};

SetIndex read_index(const fs::path& folder, const LoadOptions& options) {
  const fs::path path = folder / index_name;
  if (!is_absent(folder) && is_absent(path)) in_file(folder.string(), fail_incomplete);
  if (!is_absent(path)) in_file(folder.string(), [&] { require_no_later_save(folder); });
  return in_file(path.string(), [&] { return decode_index(*open_file(path, false), options.limits); });
}

void require_set_opens(const fs::path& folder, StoragePtr index) {
  const fs::path path = folder / index_name;
  static_cast<void>(SetReader({.file = std::move(index), .label = path.string(), .path = path}).read());
}

Checkpoint open_rank_file(const fs::path& folder, const RankFile& file, const LoadOptions& options) {
  const fs::path path = path_inside(folder, file.name);
  return in_file(path.string(), [&] {
    if (is_absent(path))
      fail(ErrorCode::not_found, "this file of the distributed checkpoint is missing (incomplete copy?)");
    const StoragePtr bytes = open_file(path, options.map);
    if (bytes->size() < file.byte_size) fail_cut_off("the rank's data", file.byte_size, bytes->size());
    const RankFile found = identify(file.name, *bytes);
    if (found.byte_size != file.byte_size || found.manifest_checksum != file.manifest_checksum) {
      fail(ErrorCode::corrupt, "this is not the file that the index was written for (damaged, or from another save?)");
    }
    const auto refuse_base = [](const fs::path& /*base*/, const LoadOptions& /*options*/) -> Checkpoint {
      fail(ErrorCode::corrupt, "the file of a rank cannot have a base");
    };
    Checkpoint rank = native::read_checkpoint(bytes, path.string(), options, {path, refuse_base});
    rank.origin.format = "tckpt";
    return rank;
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
