// Takes the tree from the first rank, gathers each tensor's boxes from all, and holds copies against each other.
#include "formats/pytorch/ranks/joined_ranks.h"

#include <algorithm>
#include <map>
#include <set>

#include "containers/unread_bytes.h"
#include "core/checked.h"
#include "formats/kit/blocked_tensors.h"
#include "formats/kit/same_bytes.h"
#include "formats/pytorch/ranks/rank_names.h"
#include "formats/pytorch/torch_file.h"
#include "io/read_hints.h"
#include "storage/views.h"
#include "tensorctl/content.h"

namespace tensorctl::pytorch {
namespace {

/// The names of all files of the set, in the order of their ranks.
std::vector<std::string> names_of_set(const Location& folder, const RankName& set, std::vector<Unread>& unread) {
  std::map<std::uint32_t, std::string> by_rank;
  for (const std::string& name : folder.list()) {
    const std::optional<RankName> found = find_rank_name(name);
    if (!found || !found->is_of_same_set(set)) continue;
    if (found->rank < set.world_size.value_or(UINT32_MAX) && by_rank.emplace(found->rank, name).second) continue;
    unread.push_back(
        {(folder / name).label(), "the file of a rank that this save does not have", (folder / name).stat().byte_size});
  }
  const std::uint32_t count = set.world_size.value_or(by_rank.empty() ? 1 : by_rank.rbegin()->first + 1);
  std::vector<std::string> names;
  for (std::uint32_t rank = 0; rank < std::max(count, 1U); ++rank) {
    if (!by_rank.contains(rank)) {
      in_file(folder.label(), [&] {
        fail(ErrorCode::not_found, "the checkpoint is incomplete: {}, the file of rank {}, is missing",
             quote(text("{}{}{}", set.before, rank, set.after)), rank);
      });
    }
    names.push_back(by_rank.at(rank));
  }
  return names;
}

class RankJoiner {
 public:
  RankJoiner(const Input& input, Unpickled first)
      : input_(input), result_(std::move(first)), origin_(result_.checkpoint.origin), blocked_(input.label) {
    globals_.insert(origin_.globals.begin(), origin_.globals.end());
    UnreadGroup differing;
    for (auto& [name, own] : result_.pieces) {
      RankPieces taken{own.whole, std::exchange(own.pieces, {}), own.problem};
      add_pieces(name, std::move(taken), differing);
    }
    differing.report(input.label, "second piece", "for a place that another one fills", origin_.unread);
  }

  void add_other_ranks(const RankName& set) {
    const Location folder = input_.place.folder();
    std::vector<std::string> names = names_of_set(folder, set, origin_.unread);
    std::erase(names, input_.place.name());
    const std::vector<StoragePtr> ahead = open_ahead(folder, names);
    for (const std::string& name : names) {
      const Input other = input_.open_other(folder / name);
      in_file(other.label, [&] { add_rank(read_whole_file(other), other.label); });
    }
  }

  /// The first distributed tensor that the pieces so far do not fill.
  [[nodiscard]] const std::string* find_incomplete() const {
    for (const auto& [name, found] : result_.pieces) {
      std::uint64_t held = 0;
      for (const RankPiece& piece : found.pieces) held = checked_add(held, piece.values.element_count());
      if (held < found.whole.element_count()) return &name;
    }
    return nullptr;
  }

  Checkpoint assemble() && {
    Checkpoint& checkpoint = result_.checkpoint;
    for (Tensor& tensor : checkpoint.take_tensors()) {
      if (const auto found = result_.pieces.find(tensor.name); found != result_.pieces.end()) {
        if (const std::optional<Error>& problem = found->second.problem) {
          tensor = blocked_.block(std::move(tensor), *problem);
        } else {
          tensor.storage = in_tensor(tensor.name, [&] { return storage_for(found->second); });
        }
      }
      checkpoint.add(std::move(tensor), input_.options.limits);
    }
    blocked_.describe(origin_);
    origin_.globals.assign(globals_.begin(), globals_.end());
    return std::move(result_).finish();
  }

  /// For salvaging: each piece as a tensor that knows its place.
  Checkpoint keep_as_pieces(Unread others) && {
    Checkpoint& checkpoint = result_.checkpoint;
    std::set<std::string> absent;
    for (Tensor& tensor : checkpoint.take_tensors()) {
      const auto found = result_.pieces.find(tensor.name);
      if (found == result_.pieces.end()) {
        checkpoint.add_with_unique_name(std::move(tensor), input_.options.limits);
        continue;
      }
      if (found->second.pieces.empty()) absent.insert(tensor.name);
      for (RankPiece& piece : found->second.pieces) {
        piece.values.name = tensor.name;
        piece.values.placement = std::make_shared<Placement>(Placement{tensor.shape, piece.start});
        checkpoint.add_with_unique_name(std::move(piece.values), input_.options.limits);
      }
    }
    checkpoint.metadata = without_tensors(checkpoint.metadata,
                                          [&](const TensorRef& reference) { return absent.contains(reference.name); });
    origin_.unread.push_back(std::move(others));
    return std::move(result_).finish();
  }

 private:
  /// Equal views of records with one CRC need not be read to be known as copies. Verifying checks each CRC.
  [[nodiscard]] bool are_copies(const Tensor& left, const Tensor& right) const {
    if (left.dtype != right.dtype || left.shape != right.shape) return false;
    const auto left_crc = result_.storage_crcs.find(left.storage.get());
    const auto right_crc = result_.storage_crcs.find(right.storage.get());
    if (left_crc != result_.storage_crcs.end() && right_crc != result_.storage_crcs.end() &&
        left_crc->second == right_crc->second && left.storage->size() == right.storage->size()) {
      Tensor moved = right;
      moved.storage = left.storage;
      if (moved.is_same_view(left)) return true;
    }
    // Strides can make a few bytes stand for terabytes.
    if (left.byte_size() > input_.file->size()) return false;
    return hold_same_bytes(*content_of(left), *content_of(right));
  }

  void add_pieces(const std::string& name, RankPieces found, UnreadGroup& differing) {
    RankPieces& known = result_.pieces.at(name);
    if (!known.problem) known.problem = std::move(found.problem);
    for (RankPiece& piece : found.pieces) {
      const auto [place, is_new] = places_.try_emplace({name, piece.start, piece.values.shape}, known.pieces.size());
      if (is_new) {
        known.pieces.push_back(std::move(piece));
      } else if (!are_copies(known.pieces[place->second].values, piece.values)) {
        differing.add(name, piece.values.byte_size());
      }
    }
  }

  void add_rank(Unpickled rank, const std::string& label) {
    const Origin& own = rank.checkpoint.origin;
    origin_.files.insert(origin_.files.end(), own.files.begin(), own.files.end());
    origin_.unread.insert(origin_.unread.end(), own.unread.begin(), own.unread.end());
    globals_.insert(own.globals.begin(), own.globals.end());
    // The addresses stay those of these storages, since the files' checks keep them alive.
    result_.storage_crcs.merge(rank.storage_crcs);

    UnreadGroup differing;
    UnreadGroup own_tensors;
    for (const Tensor& tensor : rank.checkpoint.tensors()) {
      const Tensor* known = result_.checkpoint.find(tensor.name);
      const auto found = rank.pieces.find(tensor.name);
      if (known == nullptr) {
        own_tensors.add(tensor.name, tensor.byte_size());
      } else if ((found != rank.pieces.end()) != result_.pieces.contains(tensor.name) ||
                 (found != rank.pieces.end() && (known->dtype != tensor.dtype || known->shape != tensor.shape))) {
        fail(ErrorCode::corrupt,
             "its {} is not the {} {} that the first rank has a piece of (files from different saves?)",
             quote(tensor.name), to_string(known->dtype), shape_text(known->shape));
      } else if (found != rank.pieces.end()) {
        add_pieces(tensor.name, std::move(found->second), differing);
      } else if (!are_copies(*known, tensor)) {
        differing.add(tensor.name, tensor.byte_size());
      }
    }
    differing.report(label, "tensor", "of which this rank's copy differs from the one that is read", origin_.unread);
    own_tensors.report(label, "tensor", "that the first rank does not list", origin_.unread);
  }

  /// Weights that are tied on every rank get one storage.
  StoragePtr storage_for(const RankPieces& found) {
    Shape key = found.whole.shape;
    key.push_back(static_cast<std::int64_t>(found.whole.dtype));
    std::vector<const Storage*> storages;
    std::vector<Box> boxes;
    for (const auto& [values, start] : found.pieces) {
      storages.push_back(values.storage.get());
      key.insert(key.end(), {static_cast<std::int64_t>(values.byte_offset), std::ssize(values.strides),
                             values.conjugate ? 1 : 0, values.negate ? 1 : 0});
      for (const Shape* numbers : {&start, &values.shape, &values.strides})
        key.insert(key.end(), numbers->begin(), numbers->end());
      boxes.push_back({content_of(values), start, values.shape});
    }
    StoragePtr& storage = assembled_[{std::move(storages), std::move(key)}];
    if (!storage) storage = assembled(found.whole.dtype, found.whole.shape, std::move(boxes));
    return storage;
  }

  const Input& input_;
  Unpickled result_;
  Origin& origin_;
  BlockedTensors blocked_;
  std::set<std::string> globals_;
  /// By a tensor's name and a box's start and shape: its position among the tensor's pieces.
  std::map<std::tuple<std::string, Shape, Shape>, std::size_t> places_;
  std::map<std::pair<std::vector<const Storage*>, Shape>, StoragePtr> assembled_;
};

}  // namespace

Checkpoint join_ranks(const Input& input, Unpickled first) {
  RankJoiner joiner(input, std::move(first));
  const std::optional<RankName> set = find_rank_name(input.place.name());
  if (set && (input.stands_for_folder || input.is_folder_part)) {
    joiner.add_other_ranks(*set);
  } else if (const std::string* name = joiner.find_incomplete()) {
    Unread others = refuse_lone_piece(input, text("it has only a part of {}", quote(*name)),
                                      set ? input.place.folder() : Location());
    return std::move(joiner).keep_as_pieces(std::move(others));
  }
  return std::move(joiner).assemble();
}

}  // namespace tensorctl::pytorch
