// Walks the groups from the root along hard links.
#include "formats/hdf5/hdf5_reader.h"

#include <unordered_map>
#include <unordered_set>

#include "core/values/typed_values.h"
#include "formats/hdf5/attributes.h"
#include "formats/hdf5/dataset.h"
#include "formats/hdf5/links.h"
#include "formats/kit/blocked_tensors.h"

namespace tensorctl::hdf5 {
namespace {

class GroupWalker {
 public:
  explicit GroupWalker(const Input& input) : input_(input), file_(input), heaps_(file_), blocked_(input.label) {}

  Checkpoint read() && {
    Origin& origin = result_.origin;
    origin.files.push_back(input_.source_file(false));
    visit(file_.root(), "");
    if (!metadata_.entries.empty()) result_.metadata = std::move(metadata_);
    blocked_.describe(origin);
    unread_attributes_.report(input_.label, "attribute", "of a type that is not read", origin.unread);
    unread_objects_.report(input_.label, "object", "that the damaged or cut-off file no longer describes",
                           origin.unread);
    if (!other_links_.empty())
      origin.notes.push_back("soft and external links, and those to a group above, are not followed: " +
                             name_list(other_links_));
    if (file_.was_left_open())
      origin.warnings.emplace_back("the HDF5 file was never closed, so its writer is still at work or has crashed");
    if (auto rest = find_trailing_data(*input_.file, file_.end(), input_.label, "the end of the HDF5 content"))
      origin.unread.push_back(std::move(*rest));
    return std::move(result_);
  }

 private:
  void visit(Address address, const std::string& path) {
    check_limit(path.size(), file_.limits().max_name_bytes, "the length of a name", "max_name_bytes");
    file_.charge(path.size() + sizeof(Tensor));
    if (const auto known = datasets_.find(address); known != datasets_.end()) {
      result_.add_with_unique_name(result_.tensors()[known->second].tied_as(path), file_.limits());
      return;
    }
    const ObjectHeader header(file_, address);
    const Value attributes = read_attributes(file_, heaps_, header, path, unread_attributes_);
    const std::vector<MapEntry>& entries = attributes.get_if<Map>()->entries;
    if (open_groups_.empty()) {
      metadata_.entries = entries;
    } else if (!entries.empty()) {
      metadata_.entries.push_back({text_or_blob("/" + path), attributes});
    }
    if (header.has(MessageType::layout)) return add_dataset(address, header, path, attributes);

    check_limit(open_groups_.size(), file_.limits().max_nesting, "the depth of groups", "max_nesting");
    const bool is_root = open_groups_.empty();
    open_groups_.insert(address);
    for (const Link& link : read_links(file_, header)) {
      std::string below = is_root ? link.name : text("{}/{}", path, link.name);
      if (link.target && !open_groups_.contains(*link.target)) {
        visit_or_salvage(*link.target, below);
      } else {
        file_.charge(below.size() + sizeof(std::string));
        other_links_.push_back(std::move(below));
      }
    }
    open_groups_.erase(address);
  }

  void visit_or_salvage(Address address, const std::string& path) {
    try {
      visit(address, path);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::corrupt || !input_.options.salvage) throw;
      open_groups_.erase(address);
      unread_objects_.add(path, 0);
    }
  }

  void add_dataset(Address address, const ObjectHeader& header, const std::string& path, const Value& attributes) {
    const Value* stated = attributes.find("dtype");
    const auto* stated_dtype = stated != nullptr ? stated->get_if<std::string>() : nullptr;
    Tensor tensor{.name = path, .dtype = DType::u8, .shape = {1}};
    try {
      const Dataspace space = read_dataspace(header.at(MessageType::dataspace), file_.limits());
      if (space.is_null) return;
      tensor.shape = space.shape;
      read_dataset(file_, heaps_, header, space, stated_dtype != nullptr ? *stated_dtype : "", tensor);
    } catch (const Error& error) {
      tensor = blocked_.block(std::move(tensor), error);
    }
    datasets_.emplace(address, result_.tensors().size());
    result_.add_with_unique_name(std::move(tensor), file_.limits());
  }

  const Input& input_;
  File file_;
  GlobalHeaps heaps_;
  BlockedTensors blocked_;
  Checkpoint result_;
  /// The root's attributes, and then those of each other object under its path with a slash before it.
  Map metadata_;
  UnreadGroup unread_attributes_;
  UnreadGroup unread_objects_;
  std::vector<std::string> other_links_;
  /// The position of the tensor that each has become.
  std::unordered_map<Address, std::size_t> datasets_;
  std::unordered_set<Address> open_groups_;
};

}  // namespace

Checkpoint read_hdf5(const Input& input) { return GroupWalker(input).read(); }

}  // namespace tensorctl::hdf5
