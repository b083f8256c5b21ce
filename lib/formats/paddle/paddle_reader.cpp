// Undoes what paddle.save does to tensors: bf16 saved as u16, large arrays in slices, and pairs of a name and an array.
#include "formats/paddle/paddle_reader.h"

#include <set>

#include "core/fail.h"
#include "core/names.h"
#include "formats/kit/arrays/flat_vector.h"
#include "formats/kit/tree_field.h"
#include "formats/pytorch/torch_file.h"
#include "tensorctl/content.h"

namespace tensorctl::paddle {
namespace {

constexpr std::string_view slice_table_key = "UnpackBigParamInfor@@";

/// Outside a state dict, a tensor is a call of tuple on its internal name and its array. Null for anything else.
const TensorRef* find_paired_array(const Value& value) {
  const auto* call = value.get_if<Object>();
  const bool is_tuple = call != nullptr && call->class_name == "builtins.tuple" && call->arguments.size() == 1;
  const std::vector<Value>* pair = is_tuple ? call->arguments.front().find_items() : nullptr;
  if (pair == nullptr || pair->size() != 2 || pair->front().get_if<std::string>() == nullptr) return nullptr;
  return pair->back().get_if<TensorRef>();
}

class PaddleReader {
 public:
  explicit PaddleReader(const Input& input)
      : limits_(input.options.limits), pickled_(pytorch::read_whole_file(input).finish()) {}

  Checkpoint read() && {
    Value tree = std::move(pickled_.metadata);
    join_slices(tree);
    take_tensors(tree, "");
    // Those inside objects keep their names.
    for (const Tensor& tensor : pickled_.tensors()) {
      if (!taken_.contains(tensor.name)) result_.add_with_unique_name(converted(tensor), limits_);
    }
    result_.metadata = std::move(tree);
    result_.origin = std::move(pickled_.origin);
    return std::move(result_);
  }

 private:
  static Tensor converted(Tensor tensor) {
    if (tensor.dtype == DType::u16 && !tensor.sparse) tensor.dtype = DType::bf16;
    if (tensor.dtype != DType::string) tensor.residue = {};
    return tensor;
  }

  /// Before protocol 4, an array of over 1 GiB is saved as several flat ones.
  void join_slices(Value& tree) {
    const TreeField table = TreeField(tree, "the file")[slice_table_key];
    if (!table.is_set()) return;
    std::vector<MapEntry> joined;
    std::set<std::string> slices;
    for (const MapEntry& entry : table.as_entries()) {
      Tensor whole{.name = key_text(entry.key), .shape = table.child(entry.value)["OriginShape"].as_shape(limits_)};
      FlatVector bytes;
      for (const Value& name : table.child(entry.value)["slices"].as_items()) {
        const Tensor* slice = pickled_.find(table.child(name).as_text());
        const auto* place = TreeField(tree, "the file")[table.child(name).as_text()].get_if<TensorRef>();
        if (slice == nullptr || place == nullptr || place->name != slice->name || !slices.insert(slice->name).second ||
            (bytes.size() != 0 && slice->dtype != whole.dtype)) {
          fail(ErrorCode::corrupt, "the slices of {} are damaged", quote(whole.name));
        }
        whole.dtype = slice->dtype;
        bytes.append(content_of(*slice));
      }
      if (whole.dtype == DType::string || bytes.size() != byte_size(whole.dtype, whole.shape))
        fail(ErrorCode::corrupt, "the slices of {} do not add up to {}", quote(whole.name), shape_text(whole.shape));
      whole.storage = std::move(bytes).joined(whole.name);
      joined.push_back({key_text(entry.key), TensorRef{pickled_.add_with_unique_name(std::move(whole), limits_).name}});
    }
    std::vector<MapEntry>& entries = std::get<Map>(tree.data).entries;
    std::erase_if(entries, [&](const MapEntry& entry) {
      const auto* reference = entry.value.get_if<TensorRef>();
      return key_text(entry.key) == slice_table_key || (reference != nullptr && slices.contains(reference->name));
    });
    entries.insert(entries.end(), joined.begin(), joined.end());
    taken_ = std::move(slices);
  }

  void take_tensors(Value& value, const std::string& path) {
    const TensorRef* paired = find_paired_array(value);
    if (const TensorRef* reference = paired != nullptr ? paired : value.get_if<TensorRef>()) {
      Tensor tensor = converted(pickled_.at(reference->name));
      taken_.insert(tensor.name);
      if (paired != nullptr && pickled_.find(path) == nullptr) tensor.name = path.empty() ? "tensor" : path;
      value = TensorRef{result_.add_with_unique_name(std::move(tensor), limits_).name};
    } else if (auto* map = std::get_if<Map>(&value.data)) {
      // Paddle's loader drops the internal names too.
      std::erase_if(map->entries, [](const MapEntry& entry) { return key_text(entry.key) == name_table_key; });
      for (MapEntry& entry : map->entries) take_tensors(entry.value, path_below(path, key_text(entry.key)));
    } else if (auto* list = std::get_if<List>(&value.data)) {
      take_items(list->items, path);
    } else if (auto* tuple = std::get_if<Tuple>(&value.data)) {
      take_items(tuple->items, path);
    }
  }

  void take_items(std::vector<Value>& items, const std::string& path) {
    for (std::size_t index = 0; index < items.size(); ++index)
      take_tensors(items[index], path_below(path, std::to_string(index)));
  }

  const Limits& limits_;
  Checkpoint pickled_;
  Checkpoint result_;
  /// The tensors of the pickle that have their place in the result.
  std::set<std::string> taken_;
};

}  // namespace

Checkpoint read_paddle(const Input& input) { return PaddleReader(input).read(); }

}  // namespace tensorctl::paddle
