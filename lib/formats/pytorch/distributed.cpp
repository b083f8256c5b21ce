#include "formats/pytorch/distributed.h"

#include <algorithm>
#include <map>

#include "codec/views.h"
#include "core/checked.h"
#include "formats/common/file_names.h"
#include "formats/common/model_folder.h"
#include "formats/common/path_tree.h"
#include "formats/pytorch/distributed_piece.h"
#include "formats/pytorch/torch_file.h"

namespace tensorctl::pytorch {
namespace {

using pickle::Kind;
using Item = pickle::Node;

constexpr std::string_view index_name = ".metadata";

template <class Visit>
void for_each_entry(const Item& dict, const Visit& visit) {
  if (dict.kind != Kind::dict && dict.kind != Kind::call) fail(ErrorCode::corrupt, "a table of the index is damaged");
  for (std::size_t index = 0; index < dict.items.size(); index += 2) visit(*dict.items[index], *dict.items[index + 1]);
}

const Item* find_set(const Item& object, std::string_view key) {
  const Item* found = object.find(key);
  return found != nullptr && found->kind != Kind::none ? found : nullptr;
}

DType dtype_in(const Item& properties) {
  const Item* state = properties.call != nullptr ? properties.call->state : nullptr;
  return torch_dtype(state != nullptr && state->kind == Kind::tuple ? *state->as_sequence(1)[0]
                                                                    : properties.at("dtype"));
}

class FolderReader {
 public:
  explicit FolderReader(const Input& index) : index_(index), limits_(index.options.limits) {}

  Checkpoint read() && {
    const pickle::PicklePtr parsed = pickle::parse(*index_.file, 0, limits_);
    result_.checkpoint.origin = {.format = "pytorch",
                                 .files = {index_.source_file(true)},
                                 .globals = {parsed->globals.begin(), parsed->globals.end()}};
    for_each_entry(parsed->root->at("storage_data"), [&](const Item& key, const Item& place) {
      places_.emplace(std::pair(key.at("fqn").as_text(), shape_in(find_set(key, "offset"))), &place);
    });
    std::map<std::string_view, const Item*> paths;
    if (const Item* planner = find_set(*parsed->root, "planner_data");
        planner != nullptr && planner->kind == Kind::dict) {
      for_each_entry(*planner, [&](const Item& name, const Item& path) { paths.emplace(name.text, &path); });
    }

    PathTree tree;
    for_each_entry(parsed->root->at("state_dict_metadata"), [&](const Item& key, const Item& description) {
      const std::string name(key.as_text());
      if (!names_.insert(key.text).second) fail(ErrorCode::corrupt, "the index lists {} twice", quote(name));
      Value value = in_tensor(name, [&] {
        return description.find("chunks") != nullptr ? read_tensor(name, description) : read_value(name);
      });
      const auto path = paths.find(name);
      if (!(path != paths.end() && tree.add(steps_of(*path->second), value)) &&
          !tree.add(std::array{Value(name)}, value)) {
        fail(ErrorCode::corrupt, "the index has no place for {}", quote(name));
      }
    });
    result_.checkpoint.metadata = std::move(tree).finish();
    return std::move(result_).finish();
  }

 private:
  [[nodiscard]] Shape shape_in(const Item* sizes) const {
    if (sizes == nullptr) return {};
    check_limit(sizes->as_sequence().size(), limits_.max_rank, "the rank", "max_rank");
    return sizes->as_integers();
  }

  [[nodiscard]] std::vector<Value> steps_of(const Item& path) const {
    check_limit(path.items.size(), limits_.max_nesting, "the depth of nesting", "max_nesting");
    std::vector<Value> steps;
    for (const Item* step : path.items) {
      steps.push_back(step->kind == Kind::integer ? Value(step->number) : Value(std::string(step->text)));
    }
    return steps;
  }

  const Input& rank_file(std::string_view name) {
    if (const auto known = rank_files_.find(name); known != rank_files_.end()) return known->second;
    const std::filesystem::path path = path_inside(index_.path.parent_path(), std::string(name));
    if (std::error_code error; !std::filesystem::exists(path, error) && !error) {
      fail(ErrorCode::not_found, "the file {} with a piece of it is missing (incomplete copy?)", quote(name));
    }
    const Input& file = rank_files_.emplace(name, open_input(path, index_.options)).first->second;
    result_.checkpoint.origin.files.push_back(file.source_file(true));
    return file;
  }

  /// Each piece can be taken once, so that an index cannot multiply one.
  SavedPiece take_piece(std::string_view name, const Shape& start) {
    const auto entry = places_.extract({name, start});
    if (entry.empty())
      fail(ErrorCode::corrupt, "there is a gap: the index has no file for the piece at {}", shape_text(start));
    const Item& place = *entry.mapped();
    const Input& file = rank_file(place.at("relative_path").as_text());
    const auto offset = static_cast<std::uint64_t>(place.at("offset").as_integer());
    const auto length = static_cast<std::uint64_t>(place.at("length").as_integer());
    if (const std::uint64_t end = checked_add(offset, length); end > file.file->size()) {
      in_file(file.label, [&] { fail_cut_off("a piece of it", end, file.file->size()); });
    }
    SavedPiece piece{slice_storage(file.file, offset, length), file.label};
    if (const Item* transforms = find_set(place, "transform_descriptors")) {
      for (const Item* transform : transforms->as_sequence()) {
        if (std::exchange(piece.is_compressed, true) || transform->as_text() != "stream.zstd/1") {
          fail(ErrorCode::unsupported, "it went through {}, which is unknown to this reader", quote(transform->text));
        }
      }
    }
    return piece;
  }

  Value read_tensor(const std::string& name, const Item& description) {
    const DType dtype = dtype_in(description.at("properties"));
    Tensor tensor{
        .name = name, .dtype = dtype == DType::f4_e2m1 ? DType::u8 : dtype, .shape = shape_in(&description.at("size"))};
    std::vector<Box> boxes;
    for (const Item* chunk : description.at("chunks").as_sequence()) {
      Box box{nullptr, shape_in(&chunk->at("offsets")), shape_in(&chunk->at("sizes"))};
      if (element_count(box.shape) == 0) continue;
      Shape values_shape = box.shape;
      if (dtype == DType::f4_e2m1) {
        if (values_shape.empty()) values_shape = {1};
        values_shape.back() =
            static_cast<std::int64_t>(checked_mul(static_cast<std::uint64_t>(values_shape.back()), 2));
      }
      box.content = piece_values(take_piece(name, box.start), dtype, values_shape, index_.options);
      boxes.push_back(std::move(box));
    }
    tensor.storage = assembled(tensor.dtype, tensor.shape, std::move(boxes));
    if (dtype == DType::f4_e2m1) tensor = as_float4(std::move(tensor));
    return TensorRef{result_.checkpoint.add_with_unique_name(std::move(tensor), limits_).name};
  }

  Value read_value(const std::string& name) {
    const SavedPiece piece = take_piece(name, {});
    return in_file(piece.file_label, [&] {
      return read_torch_file(open_piece(piece, limits_.max_index_bytes, index_.options), name, result_).tree;
    });
  }

  const Input& index_;
  const Limits& limits_;
  Unpickled result_;
  std::set<std::string_view> names_;
  std::map<std::pair<std::string_view, Shape>, const Item*> places_;
  std::map<std::string_view, Input> rank_files_;
};

}  // namespace

std::optional<std::filesystem::path> find_distributed_index(const std::filesystem::path& folder) {
  if (std::error_code ignored; !std::filesystem::is_directory(folder, ignored)) return std::nullopt;
  const std::vector<std::string> names = list_folder(folder);
  const auto has = [&](const auto& test) { return std::any_of(names.begin(), names.end(), test); };
  const bool has_ranks = has([](const std::string& name) { return name.ends_with(".distcp"); });
  const bool has_others = has([](const std::string& name) { return has_readable_extension(whole_name(name)); });
  if (has([](const std::string& name) { return name == index_name; }) && (has_ranks || !has_others))
    return folder / index_name;
  if (!has_ranks || has_others) return std::nullopt;
  fail(ErrorCode::not_found,
       "the distributed checkpoint is incomplete: its hidden index \".metadata\" is missing "
       "(a save that did not finish, or a copy that skipped hidden files?)");
}

bool is_distributed_index(const Input& input) {
  const std::string_view start = std::string_view(input.head).substr(0, 96);
  return pickle::starts_as_pickle(start) && start.find("torch.distributed.") < 16 &&
         start.find(".metadata") != std::string::npos;
}

Checkpoint open_distributed(const Input& index) {
  if (index.path.empty()) fail(ErrorCode::invalid_argument, "a distributed checkpoint must be opened by its folder");
  return FolderReader(index).read();
}

}  // namespace tensorctl::pytorch
