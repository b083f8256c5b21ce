// Joins the pieces of each tensor by the offsets that the files note.
#include "formats/safetensors/piece_set.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "core/checked.h"
#include "formats/kit/file_names.h"
#include "formats/safetensors/safetensors_reader.h"
#include "formats/safetensors/saved_offsets.h"
#include "io/read_hints.h"
#include "storage/views.h"

namespace tensorctl::safetensors {
namespace {

/// The lowest number from 1 that is not among these.
unsigned first_absent(const std::set<unsigned>& numbers) {
  unsigned number = 1;
  while (numbers.contains(number)) ++number;
  return number;
}

class PieceSetReader {
 public:
  explicit PieceSetReader(const Input& first) : first_(first), folder_(first.place.folder()) {}

  Checkpoint read() && {
    std::vector<std::string> names = folder_.list();
    std::erase_if(names, [](const std::string& name) { return !parse_piece_name(name); });
    const std::vector<StoragePtr> ahead = open_ahead(folder_, names);
    for (const std::string& name : names) {
      const std::optional<PieceName> numbers = parse_piece_name(name);
      if (!numbers) continue;
      ranks_.insert(numbers->rank);
      files_.insert(numbers->file);
      file_counts_.insert(numbers->file_count);
      const Input file = first_.open_other(folder_.inside(name));
      in_file(file.label, [&] { add_file(file); });
    }
    in_file(folder_.label(), [&] {
      if (file_counts_.size() != 1)
        fail(ErrorCode::corrupt, "the folder has the pieces of several saves, as the ends of their names show");
      for (Joined& joined : tensors_) in_tensor(joined.tensor.name, [&] { add_tensor(joined); });
    });
    report_absent_files();
    whole_.origin.folder = folder_.label();
    return std::move(whole_);
  }

 private:
  struct Joined {
    /// Its shape reaches as far as its pieces do.
    Tensor tensor;
    std::map<Shape, Box> boxes_by_start{};
  };

  void add_file(const Input& input) {
    Checkpoint file = read_stored_tensors(input);
    SavedOffsets offsets = take_saved_offsets(file.metadata, input.options.limits).value_or(SavedOffsets());
    for (const Tensor& piece : file.tensors()) {
      const auto start = offsets.try_emplace(piece.name, piece.shape.size()).first;
      in_tensor(piece.name, [&] { add_piece(piece, start->second, input); });
    }
    Origin& origin = whole_.origin;
    if (origin.files.empty()) whole_.metadata = std::move(file.metadata);
    origin.files.push_back(input.source_file(false));
    origin.unread.insert(origin.unread.end(), file.origin.unread.begin(), file.origin.unread.end());
    // Without its last piece a tensor would only seem shorter.
    for (const LostTensor& lost : file.origin.lost) {
      if (lost_.insert(lost.name).second) origin.lost.push_back(lost);
    }
  }

  void add_piece(const Tensor& piece, const Shape& start, const Input& file) {
    const auto [position, is_new] = positions_.try_emplace(piece.name, tensors_.size());
    check_limit(positions_.size(), first_.options.limits.max_tensors, "the number of tensors", "max_tensors");
    if (is_new) tensors_.push_back({{.name = piece.name, .dtype = piece.dtype, .shape = Shape(piece.shape.size())}});
    Joined& joined = tensors_[position->second];
    Shape& shape = joined.tensor.shape;
    if (piece.dtype != joined.tensor.dtype || piece.shape.size() != shape.size() || start.size() != shape.size()) {
      fail(ErrorCode::corrupt, "its piece, {} {} at {}, does not fit the others (files from different saves?)",
           to_string(piece.dtype), shape_text(piece.shape), shape_text(start));
    }
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const std::uint64_t end =
          checked_add(static_cast<std::uint64_t>(start[axis]), static_cast<std::uint64_t>(piece.shape[axis]));
      shape[axis] = std::max(shape[axis], static_cast<std::int64_t>(end));
    }
    if (piece.element_count() == 0 ||
        joined.boxes_by_start.try_emplace(start, Box{piece.storage, start, piece.shape}).second)
      return;
    whole_.origin.unread.push_back(file.unread(
        text("a second copy of the piece of {} at {}", quote(piece.name), shape_text(start)), piece.byte_size()));
  }

  void add_tensor(Joined& joined) {
    if (lost_.contains(joined.tensor.name)) return;
    std::vector<Box> boxes;
    for (auto& [start, box] : joined.boxes_by_start) boxes.push_back(std::move(box));
    joined.tensor.storage = assembled(joined.tensor.dtype, joined.tensor.shape, std::move(boxes));
    whole_.add(joined.tensor, first_.options.limits);
  }

  /// Pieces that leave no gap may still be only some, and the numbers in the names are all that can show it.
  void report_absent_files() {
    const auto report = [&](std::string detail) {
      whole_.origin.unread.push_back({folder_.label(), std::move(detail)});
    };
    if (const unsigned rank = first_absent(ranks_); rank < *ranks_.rbegin()) {
      report(text("the pieces of shard {}, which has no file here; tensors may be missing", rank));
    } else if (const unsigned file = first_absent(files_); file <= *file_counts_.begin()) {
      report(text("file {} of {}, which no rank has here; tensors may be missing", file, *file_counts_.begin()));
    } else if (ranks_.size() == 1) {
      report(
          "the pieces of any other ranks; only the first has files here, so its tensors may be pieces of larger ones");
    } else {
      whole_.origin.notes.push_back(
          text("joined the pieces of {} ranks; the files do not record how many ranks there were", ranks_.size()));
    }
  }

  const Input& first_;
  Location folder_;
  Checkpoint whole_;
  std::vector<Joined> tensors_;
  std::unordered_map<std::string, std::size_t> positions_;
  std::set<std::string> lost_;
  std::set<unsigned> ranks_;
  std::set<unsigned> files_;
  std::set<unsigned> file_counts_;
};

std::optional<Location> find_first_piece(const Folder& folder) {
  const auto first = std::find_if(folder.names.begin(), folder.names.end(),
                                  [](const std::string& name) { return parse_piece_name(name).has_value(); });
  if (first == folder.names.end() || folder.has_conventional_weights || folder.has_index) return std::nullopt;
  return folder.place / *first;
}

}  // namespace

const InputFormat piece_set_format{
    .name = "safetensors",
    .evidence = Evidence::name,
    .probe = [](const Input& input) { return input.stands_for_folder && parse_piece_name(input.place.name()); },
    .open = [](const Input& first) { return PieceSetReader(first).read(); },
    .find_entry = find_first_piece};

}  // namespace tensorctl::safetensors
