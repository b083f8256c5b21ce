// Reads the pickled indexes, and assembles each tensor from the pieces of the ranks.
#include "formats/pytorch/distributed/distributed.h"

#include <algorithm>
#include <deque>
#include <map>

#include "core/checked.h"
#include "core/values/path_tree.h"
#include "formats/kit/claimed_ranges.h"
#include "formats/kit/file_names.h"
#include "formats/kit/same_bytes.h"
#include "formats/pytorch/distributed/distributed_piece.h"
#include "formats/pytorch/pytorch_reader.h"
#include "formats/pytorch/torch_file.h"
#include "io/read_hints.h"
#include "storage/views.h"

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

bool is_rank_data_name(std::string_view name) { return name.ends_with(".distcp"); }

/// With use_collectives=False there is no one index, and each rank writes its own.
std::string rank_index_name(std::uint32_t rank) { return text("__{}.metadata", rank); }
bool is_rank_index_name(std::string_view name) { return find_number_between(name, "__", index_name).has_value(); }

/// Every rank writes an index, so those below the highest rank that left any file must be there.
std::uint32_t count_rank_indexes(const std::vector<std::string>& names) {
  std::uint32_t last = 0;
  for (const std::string_view name : names) {
    const auto rank = is_rank_data_name(name) ? find_number_between(name.substr(0, name.rfind('_')), "__", "")
                                              : find_number_between(name, "__", index_name);
    last = std::max(last, rank.value_or(0));
  }
  for (std::uint32_t rank = 0; rank <= last; ++rank) {
    if (std::binary_search(names.begin(), names.end(), rank_index_name(rank))) continue;
    fail(ErrorCode::not_found,
         "the distributed checkpoint is incomplete: {}, the index of rank {}, is missing (a save that did not finish?)",
         quote(rank_index_name(rank)), rank);
  }
  return last + 1;
}

/// An archive ends with the CRCs of its records, so two that end alike were written from the same values.
bool are_copies(const SavedPiece& left, const SavedPiece& right) {
  constexpr std::uint64_t directory_bytes = 4096;
  const std::uint64_t size = left.bytes->size();
  if (size != right.bytes->size()) return false;
  const std::uint64_t tail = left.is_compressed ? size : std::min(size, directory_bytes);
  return hold_same_bytes(*slice_storage(left.bytes, size - tail, tail), *slice_storage(right.bytes, size - tail, tail));
}

class FolderReader {
 public:
  explicit FolderReader(const Input& first)
      : first_(first), limits_(first.options.limits), folder_(first.place.folder()) {}

  Checkpoint read() && {
    const std::vector<std::string> names = folder_.list();
    std::vector<std::string> data_names = names;
    std::erase_if(data_names, [](const std::string& name) { return !is_rank_data_name(name); });
    const std::vector<StoragePtr> ahead = open_ahead(folder_, data_names);
    result_.checkpoint.origin.format = "pytorch";
    add_index(first_);
    if (is_rank_index_name(first_.place.name())) {
      for (std::uint32_t rank = 1, count = count_rank_indexes(names); rank < count; ++rank) {
        const Input index = first_.open_other(folder_ / rank_index_name(rank));
        in_file(index.label, [&] { add_index(index); });
      }
    }
    result_.checkpoint.origin.globals.assign(globals_.begin(), globals_.end());

    PathTree tree;
    for (const std::string_view key : names_) {
      const std::string name(key);
      const std::vector<Listing>& listings = listings_.at(key);
      Value value = in_tensor(name, [&] {
        return listings.front().description->find("chunks") != nullptr ? read_tensor(name, listings)
                                                                       : read_value(name, listings);
      });
      const auto path = paths_.find(name);
      if (!(path != paths_.end() && tree.add(steps_of(*path->second), value)) &&
          !tree.add(std::array{Value(name)}, value)) {
        fail(ErrorCode::corrupt, "the index has no place for {}", quote(name));
      }
    }
    result_.checkpoint.metadata = std::move(tree).finish();
    account_for_rank_files(names);
    return std::move(result_).finish();
  }

 private:
  struct Index {
    pickle::PicklePtr pickle;
    std::map<std::pair<std::string_view, Shape>, const Item*> places{};
  };

  /// What one index says about a name.
  struct Listing {
    Index* index;
    const Item* description;
  };

  void add_index(const Input& input) {
    Index& index = indexes_.emplace_back(Index{pickle::parse(*input.file, 0, limits_)});
    const Item& root = *index.pickle->root;
    result_.checkpoint.origin.files.push_back(input.source_file(true));
    globals_.insert(index.pickle->globals.begin(), index.pickle->globals.end());
    for_each_entry(root.at("storage_data"), [&](const Item& key, const Item& place) {
      index.places.emplace(std::pair(key.at("fqn").as_text(), shape_in(find_set(key, "offset"))), &place);
    });
    if (const Item* planner = find_set(root, "planner_data"); planner != nullptr && planner->kind == Kind::dict) {
      for_each_entry(*planner, [&](const Item& name, const Item& path) { paths_.emplace(name.text, &path); });
    }
    for_each_entry(root.at("state_dict_metadata"), [&](const Item& key, const Item& description) {
      std::vector<Listing>& listings = listings_[key.as_text()];
      if (listings.empty()) names_.push_back(key.text);
      if (!listings.empty() && listings.back().index == &index)
        fail(ErrorCode::corrupt, "the index lists {} twice", quote(key.text));
      listings.push_back({&index, &description});
    });
  }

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
    const Location place = folder_.inside(std::string(name));
    if (place.is_missing()) {
      fail(ErrorCode::not_found, "the file {} with a piece of it is missing (incomplete copy?)", quote(name));
    }
    const Input& file = rank_files_.emplace(name, first_.open_other(place)).first->second;
    result_.checkpoint.origin.files.push_back(file.source_file(true));
    return file;
  }

  ByteRange claim(const Item& place) {
    const auto offset = static_cast<std::uint64_t>(place.at("offset").as_integer());
    const auto length = static_cast<std::uint64_t>(place.at("length").as_integer());
    claims_[place.at("relative_path").as_text()].claim(offset, length);
    return {offset, checked_add(offset, length)};
  }

  /// Each piece can be taken once, so that an index cannot multiply one.
  SavedPiece take_piece(Index& index, std::string_view name, const Shape& start) {
    const auto entry = index.places.extract({name, start});
    if (entry.empty())
      fail(ErrorCode::corrupt, "there is a gap: the index has no file for the piece at {}", shape_text(start));
    const Item& place = *entry.mapped();
    const Input& file = rank_file(place.at("relative_path").as_text());
    const ByteRange range = claim(place);
    if (range.end > file.file->size())
      in_file(file.label, [&] { fail_cut_off("a piece of it", range.end, file.file->size()); });
    SavedPiece piece{slice_storage(file.file, range.begin, range.size()), file.label};
    if (const Item* transforms = find_set(place, "transform_descriptors")) {
      for (const Item* transform : transforms->as_sequence()) {
        if (std::exchange(piece.is_compressed, true) || transform->as_text() != "stream.zstd/1") {
          fail(ErrorCode::unsupported, "it went through {}, which is unknown to this reader", quote(transform->text));
        }
      }
    }
    return piece;
  }

  /// Without collectives, each rank saves what all of them hold, such as a buffer or the step.
  void add_repeat(const std::string& name, const SavedPiece& repeat, const SavedPiece* original) {
    if (original != nullptr && are_copies(*original, repeat)) {
      copies_[repeat.file_label].emplace_back(repeat.bytes, original->bytes);
      return;
    }
    result_.checkpoint.origin.unread.push_back(
        {repeat.file_label,
         text("this rank's own {}, which differs from that of the lower rank that is read", quote(name)),
         repeat.bytes->size()});
  }

  Value read_tensor(const std::string& name, const std::vector<Listing>& listings) {
    const Item& first = *listings.front().description;
    const DType dtype = dtype_in(first.at("properties"));
    Tensor tensor{
        .name = name, .dtype = dtype == DType::f4_e2m1 ? DType::u8 : dtype, .shape = shape_in(&first.at("size"))};
    std::vector<Box> boxes;
    std::map<std::pair<Shape, Shape>, SavedPiece> taken;
    for (const auto& [index, description] : listings) {
      if (description->find("chunks") == nullptr) {
        add_repeat(name, take_piece(*index, name, {}), nullptr);
        continue;
      }
      const bool is_alike =
          dtype_in(description->at("properties")) == dtype && shape_in(&description->at("size")) == tensor.shape;
      std::vector<Shape> empty_starts;
      for (const Item* chunk : description->at("chunks").as_sequence()) {
        Box box{nullptr, shape_in(&chunk->at("offsets")), shape_in(&chunk->at("sizes"))};
        if (element_count(box.shape) == 0) {
          empty_starts.push_back(std::move(box.start));
          continue;
        }
        const SavedPiece piece = take_piece(*index, name, box.start);
        if (!is_alike) {
          add_repeat(name, piece, nullptr);
        } else if (const auto [known, is_new] = taken.try_emplace({box.start, box.shape}, piece); !is_new) {
          add_repeat(name, piece, &known->second);
        } else {
          box.content = piece_values(piece, dtype, shape_of_values(dtype, box.shape), first_.options);
          boxes.push_back(std::move(box));
        }
      }
      // A piece without elements is still an archive in its rank's file.
      for (const Shape& start : empty_starts) {
        if (const auto entry = index->places.extract({name, start})) claim(*entry.mapped());
      }
    }
    tensor.storage = assembled(tensor.dtype, tensor.shape, std::move(boxes));
    if (dtype == DType::f4_e2m1) tensor = as_float4(std::move(tensor));
    return TensorRef{result_.checkpoint.add_with_unique_name(std::move(tensor), limits_).name};
  }

  /// torch counts pairs of 4-bit floats.
  static Shape shape_of_values(DType dtype, Shape shape) {
    if (dtype != DType::f4_e2m1) return shape;
    if (shape.empty()) shape = {1};
    shape.back() = static_cast<std::int64_t>(checked_mul(static_cast<std::uint64_t>(shape.back()), 2));
    return shape;
  }

  Value read_value(const std::string& name, const std::vector<Listing>& listings) {
    const SavedPiece piece = take_piece(*listings.front().index, name, {});
    for (const Listing& other : std::span(listings).subspan(1)) {
      // The pieces of a tensor under the same name stay unclaimed.
      if (other.description->find("chunks") == nullptr) add_repeat(name, take_piece(*other.index, name, {}), &piece);
    }
    return in_file(piece.file_label, [&] {
      return read_torch_file(open_piece(piece, limits_.max_index_bytes, first_.options), name, result_).tree;
    });
  }

  void account_for_rank_files(const std::vector<std::string>& names) {
    Origin& origin = result_.checkpoint.origin;
    for (const auto& [name, file] : rank_files_) claims_[name].report(*file.file, file.label, origin);
    for (const std::string& name : names) {
      if (!is_rank_data_name(name) || rank_files_.contains(name)) continue;
      const Input file = first_.open_other(folder_.inside(name));
      const auto claimed = claims_.find(name);
      if (claimed != claims_.end()) {
        claimed->second.report(*file.file, file.label, origin);
      } else if (file.file->size() != 0) {
        origin.unread.push_back(file.unread(
            "a rank's file that the index does not refer to (left from an earlier save?)", file.file->size()));
      }
    }
    for (SourceFile& file : origin.files) {
      auto entry = copies_.extract(file.path);
      if (!entry) continue;
      file.check_remainder = [copies = std::move(entry.mapped()), label = file.path] {
        for (const auto& [copy, original] : copies) {
          if (hold_same_bytes(*copy, *original)) continue;
          in_file(label, [] {
            fail(ErrorCode::corrupt, "a piece differs from another rank's copy with the same CRC (damaged on disk?)");
          });
        }
      };
    }
  }

  const Input& first_;
  const Limits& limits_;
  Location folder_;
  Unpickled result_;
  std::deque<Index> indexes_;
  std::set<std::string> globals_;
  /// In the order in which the indexes first have them.
  std::vector<std::string_view> names_;
  std::map<std::string_view, std::vector<Listing>> listings_;
  std::map<std::string_view, const Item*> paths_;
  std::map<std::string_view, Input> rank_files_;
  std::map<std::string_view, ClaimedRanges> claims_;
  /// By the label of a file: its pieces that repeat those of another rank, each with the one that is read.
  std::map<std::string, std::vector<std::pair<StoragePtr, StoragePtr>>> copies_;
};

Checkpoint open_lone_rank_file(const Input& input) {
  Unread others = refuse_lone_piece(input, "only the index says what its tensors are pieces of");
  Checkpoint checkpoint = input_format.open(input);
  checkpoint.origin.unread.push_back(std::move(others));
  return checkpoint;
}

}  // namespace

const InputFormat rank_file_format{.name = "pytorch",
                                   .evidence = Evidence::name,
                                   .probe = [](const Input& input) { return is_rank_data_name(input.label); },
                                   .open = open_lone_rank_file};

std::optional<Location> find_distributed_index(const Folder& folder) {
  const std::vector<std::string>& names = folder.names;
  const auto has = [&](const auto& test) { return std::any_of(names.begin(), names.end(), test); };
  const bool has_ranks = has(is_rank_data_name);
  if (folder.has(index_name) && (has_ranks || !folder.has_weights)) return folder.place / index_name;
  if (has(is_rank_index_name) && !folder.has_conventional_weights) {
    static_cast<void>(count_rank_indexes(names));
    return folder.place / rank_index_name(0);
  }
  if (!has_ranks || folder.has_weights) return std::nullopt;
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
  if (index.place.is_nowhere())
    fail(ErrorCode::invalid_argument, "a distributed checkpoint must be opened by its folder");
  if (!index.stands_for_folder && is_rank_index_name(index.place.name())) {
    fail(ErrorCode::invalid_argument,
         "this is the index of one rank's piece of a distributed checkpoint; name the folder that has all ranks");
  }
  return FolderReader(index).read();
}

}  // namespace tensorctl::pytorch
