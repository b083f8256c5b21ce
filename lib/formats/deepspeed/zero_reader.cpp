// The model file has the names and shapes, and the optimizer files have the values as flat vectors. Stages 1 and 2 cut
// each group of parameters across the ranks, and stage 3 cuts each parameter.
#include "formats/deepspeed/zero_reader.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "containers/unread_bytes.h"
#include "core/checked.h"
#include "formats/deepspeed/save_folder.h"
#include "formats/kit/arrays/flat_vector.h"
#include "formats/kit/tree_field.h"
#include "formats/pytorch/torch_file.h"
#include "io/folder_files.h"
#include "io/read_hints.h"
#include "tensorctl/content.h"

namespace tensorctl::deepspeed {
namespace {

constexpr std::uint64_t f32_bytes = 4;

/// What one rank's optimizer file holds of the weights.
struct Partition {
  bool is_stage_3 = false;
  std::uint64_t world_size = 0;
  std::vector<StoragePtr> vectors{};
  /// For each group, the unused elements after each parameter. Empty before DeepSpeed aligned them.
  Value gaps{};
  Origin origin{};
};

const Tensor& tensor_at(const Checkpoint& file, const TreeField& field, std::string_view name) {
  const auto* reference = field.get_if<TensorRef>();
  if (reference == nullptr) fail(ErrorCode::corrupt, "the values of {} are missing, or are no tensor", quote(name));
  return file.at(reference->name);
}

Tensor widened(const Tensor& tensor) {
  const bool is_other_float = info(tensor.dtype).kind == DTypeKind::floating && tensor.dtype != DType::f32;
  Tensor result = is_other_float ? cast(tensor, DType::f32) : tensor;
  result.residue = {};
  result.original_name.reset();
  return result;
}

Partition read_partition(const Input& input) {
  Checkpoint file = pytorch::open_torch_file(input);
  const TreeField state = TreeField(file.metadata, "the file")["optimizer_state_dict"];
  // BF16_Optimizer saves no "zero_stage", so the stage is told by the name of the vectors.
  Partition partition{.is_stage_3 = state["fp32_flat_groups"].is_set()};
  const TreeField vectors = state[partition.is_stage_3 ? "fp32_flat_groups" : "single_partition_of_fp32_groups"];
  if (!vectors.is_set())
    fail(ErrorCode::unsupported, "it has no flat f32 weights of ZeRO stage 1, 2 or 3 (kept on NVMe instead?)");
  for (const Value& vector : vectors.as_items()) {
    const Tensor tensor = widened(tensor_at(file, vectors.child(vector), "a group of parameters"));
    if (tensor.dtype != DType::f32) fail(ErrorCode::corrupt, "its flat weights are {}", to_string(tensor.dtype));
    partition.vectors.push_back(content_of(tensor));
  }
  const TreeField counts = state["partition_count"];
  if (counts.as_value().find_items() == nullptr) {
    partition.world_size = counts.as_size();
  } else {
    for (const Value& count : counts.as_items())
      partition.world_size = std::max(partition.world_size, counts.child(count).as_size());
  }
  if (partition.world_size == 0) fail(ErrorCode::corrupt, "it says that there are no ranks");
  if (const TreeField gaps = state["param_alignment_paddings"]; gaps.is_set()) partition.gaps = gaps.as_value();
  partition.origin = std::move(file.origin);
  return partition;
}

/// Looks up the entries of a large map in constant time.
class MapIndex {
 public:
  explicit MapIndex(const TreeField& map) : map_(map) {
    for (const MapEntry& entry : map.as_entries()) values_.emplace(key_text(entry.key), &entry.value);
  }
  [[nodiscard]] const Tensor& tensor(const Checkpoint& file, const std::string& name) const {
    const auto found = values_.find(name);
    const Value none;
    return tensor_at(file, map_.child(found != values_.end() ? *found->second : none), name);
  }

 private:
  TreeField map_;
  std::unordered_map<std::string, const Value*> values_;
};

class ZeroReader {
 public:
  explicit ZeroReader(const Input& first)
      : first_(first),
        limits_(first.options.limits),
        tag_(first.place.folder()),
        names_(tag_.list()),
        files_(sort_tag_files(names_)),
        model_(pytorch::open_torch_file(first)),
        root_(model_.metadata, "the model file") {}

  Checkpoint read() && {
    add_origin(model_.origin);
    read_partitions();
    add_buffers();
    add_frozen_parameters();
    is_stage_3() ? add_parameters_cut_singly() : add_parameters_cut_by_group();
    add_aliases();
    add_settings();
    account_for_the_module();
    account_for_other_files();
    return std::move(result_);
  }

 private:
  [[nodiscard]] bool is_stage_3() const { return partitions_.front().is_stage_3; }
  [[nodiscard]] std::uint32_t world_size() const { return static_cast<std::uint32_t>(partitions_.size()); }

  [[nodiscard]] Error missing_rank(std::string_view kind, std::uint64_t rank, std::string_view of_how_many) const {
    Error error(ErrorCode::not_found,
                text("the DeepSpeed checkpoint is incomplete: the {} file of rank {}{} is missing (was it left on "
                     "another node?)",
                     kind, rank, of_how_many));
    error.add_file(tag_.label());
    return error;
  }

  void add_origin(const Origin& other) {
    Origin& origin = result_.origin;
    origin.files.insert(origin.files.end(), other.files.begin(), other.files.end());
    origin.unread.insert(origin.unread.end(), other.unread.begin(), other.unread.end());
    globals_.insert(other.globals.begin(), other.globals.end());
    origin.globals.assign(globals_.begin(), globals_.end());
    for (const SourceFile& file : other.files) used_.insert(Key(file.path).filename().string());
  }

  template <class Read>
  auto read_rank(const std::string& name, const Read& read) const {
    const Input input = first_.open_other(tag_ / name);
    return in_file(input.label, [&] { return read(input); });
  }

  void read_partitions() {
    if (!files_.optimizer.contains(0)) throw missing_rank("optimizer", 0, "");
    partitions_.push_back(read_rank(files_.optimizer.at(0), read_partition));
    const std::uint64_t count = partitions_.front().world_size;
    for (std::uint32_t rank = 1; rank < count; ++rank) {
      if (!files_.optimizer.contains(rank)) throw missing_rank("optimizer", rank, text(" of {}", count));
    }
    partitions_.resize(count);
    for_each_at_once(tag_, count - 1, [&](std::size_t index) {
      partitions_[index + 1] = read_rank(files_.optimizer.at(static_cast<std::uint32_t>(index + 1)), read_partition);
    });
    for (const Partition& partition : partitions_) {
      const Partition& first = partitions_.front();
      if (partition.world_size != count || partition.is_stage_3 != first.is_stage_3 ||
          partition.vectors.size() != first.vectors.size()) {
        in_file(partition.origin.files.front().path, [] {
          fail(ErrorCode::corrupt,
               "its stage, number of ranks or groups differ from those of rank 0 (files from different saves?)");
        });
      }
      add_origin(partition.origin);
    }
  }

  void add(std::string name, Tensor tensor) {
    tensor.name = std::move(name);
    if (result_.find(tensor.name) != nullptr) fail(ErrorCode::corrupt, "it lists {} twice", quote(tensor.name));
    result_.add(std::move(tensor), limits_);
  }

  void add_flat(const std::string& name, Shape shape, FlatVector values) {
    add(name, {.dtype = DType::f32, .shape = std::move(shape), .storage = std::move(values).joined(name)});
  }

  void add_buffers() {
    const MapIndex module(root_["module"]);
    const TreeField names = root_["buffer_names"];
    for (const Value& listed : names.as_items()) {
      const std::string& name = names.child(listed).as_text();
      add(name, widened(module.tensor(model_, name)));
    }
  }

  /// In stage 3 the model file of each rank has a fragment of each, and nothing else needs those files.
  void add_frozen_parameters() {
    const TreeField shapes = root_["frozen_param_shapes"];
    const std::span<const MapEntry> frozen = shapes.as_entries();
    std::vector<FlatVector> fragments(frozen.size());
    const auto take_fragments = [&](const Checkpoint& file) {
      const MapIndex index(TreeField(file.metadata, "the model file")["frozen_param_fragments"]);
      for (std::size_t number = 0; number < frozen.size(); ++number) {
        const Tensor fragment = widened(index.tensor(file, key_text(frozen[number].key)));
        if (fragment.dtype != DType::f32) {
          fail(ErrorCode::unsupported, "the frozen parameter {} is {}, and not of floats (a quantized model?)",
               quote(key_text(frozen[number].key)), to_string(fragment.dtype));
        }
        fragments[number].append(content_of(fragment));
      }
      add_origin(&file == &model_ ? Origin() : file.origin);
    };
    take_fragments(model_);
    for (std::uint32_t rank = 1; is_stage_3() && !frozen.empty() && rank < world_size(); ++rank) {
      if (!files_.model.contains(rank)) throw missing_rank("model", rank, text(" of {}", world_size()));
      read_rank(files_.model.at(rank), [&](const Input& input) { take_fragments(pytorch::open_torch_file(input)); });
    }
    for (std::size_t number = 0; number < frozen.size(); ++number) {
      const std::string name = key_text(frozen[number].key);
      Shape shape = shapes.child(frozen[number].value).as_shape(limits_);
      FlatVector values;
      values.append_range(fragments[number], 0, fitting_bytes(name, shape, 0, fragments[number]));
      add_flat(name, std::move(shape), std::move(values));
    }
  }

  /// The size of a parameter, which must fit into `vector` at `offset`.
  static std::uint64_t fitting_bytes(const std::string& name, const Shape& shape, std::uint64_t offset,
                                     const FlatVector& vector) {
    const std::uint64_t size = byte_size(DType::f32, shape);
    if (!fits_within(offset, size, vector.size())) fail_too_few(name);
    return size;
  }

  [[noreturn]] static void fail_too_few(const std::string& name) {
    fail(ErrorCode::corrupt, "the ranks' values end before those of {} do (files from different saves?)", quote(name));
  }

  [[noreturn]] static void fail_too_many(std::uint64_t used_bytes, std::uint64_t present_bytes) {
    fail(ErrorCode::corrupt, "its parameters take {} values, but the ranks hold {} (files from different saves?)",
         used_bytes / f32_bytes, present_bytes / f32_bytes);
  }

  /// Early versions had one map instead of a list of them.
  [[nodiscard]] std::span<const Value> parameter_groups() const {
    const TreeField groups = root_["param_shapes"];
    if (!groups.is_set()) fail(ErrorCode::unsupported, "it does not list the shapes of its parameters");
    return groups.get_if<Map>() != nullptr ? std::span(&groups.as_value(), 1) : groups.as_items();
  }

  void add_parameters_cut_by_group() {
    const std::span<const Value> groups = parameter_groups();
    const TreeField all_gaps(partitions_.front().gaps, "param_alignment_paddings");
    if (groups.size() != partitions_.front().vectors.size() ||
        (all_gaps.is_set() && all_gaps.as_items().size() != groups.size())) {
      fail(ErrorCode::corrupt, "it has {} of parameters, and the optimizer files have {} (files from different saves?)",
           count_text(groups.size(), "group"), partitions_.front().vectors.size());
    }
    for (std::size_t group = 0; group < groups.size(); ++group) {
      FlatVector vector;
      for (const Partition& partition : partitions_) vector.append(partition.vectors[group]);
      const TreeField shapes(groups[group], "param_shapes");
      std::span<const Value> gaps;
      if (all_gaps.is_set()) gaps = all_gaps.child(all_gaps.as_items()[group]).as_items();
      if (!gaps.empty() && gaps.size() != shapes.as_entries().size())
        fail(ErrorCode::corrupt, "the gaps between its parameters are not one for each");

      std::uint64_t offset = 0;
      for (const MapEntry& parameter : shapes.as_entries()) {
        const std::string name = key_text(parameter.key);
        Shape shape = shapes.child(parameter.value).as_shape(limits_);
        FlatVector values;
        values.append_range(vector, offset, fitting_bytes(name, shape, offset, vector));
        offset += values.size();
        add_flat(name, std::move(shape), std::move(values));
        if (gaps.empty()) continue;
        offset = checked_add(offset, checked_mul(all_gaps.child(gaps.front()).as_size(), f32_bytes));
        gaps = gaps.subspan(1);
      }
      // DeepSpeed pads a group to two elements for each rank.
      const std::uint64_t unit = 2 * f32_bytes * world_size();
      if (divide_rounding_up(offset, unit) != divide_rounding_up(vector.size(), unit))
        fail_too_many(offset, vector.size());
    }
  }

  void add_parameters_cut_singly() {
    std::vector<FlatVector> ranks(partitions_.size());
    for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
      for (const StoragePtr& sub_group : partitions_[rank].vectors) ranks[rank].append(sub_group);
    }
    std::uint64_t offset = 0;
    for (const Value& group : parameter_groups()) {
      const TreeField shapes(group, "param_shapes");
      for (const MapEntry& parameter : shapes.as_entries()) {
        const std::string name = key_text(parameter.key);
        Shape shape = shapes.child(parameter.value).as_shape(limits_);
        const std::uint64_t size = byte_size(DType::f32, shape);
        const std::uint64_t share = divide_rounding_up(size / f32_bytes, world_size()) * f32_bytes;
        FlatVector values;
        for (const FlatVector& rank : ranks) {
          if (!fits_within(offset, share, rank.size())) fail_too_few(name);
          values.append_range(rank, offset, std::min(share, size - values.size()));
        }
        offset += share;
        add_flat(name, std::move(shape), std::move(values));
      }
    }
    for (const FlatVector& rank : ranks) {
      if (rank.size() != offset) fail_too_many(offset * world_size(), rank.size() * world_size());
    }
  }

  void add_aliases() {
    const TreeField aliases = root_["shared_params"];
    for (const MapEntry& alias : aliases.as_entries()) {
      const std::string name = key_text(alias.key);
      const Tensor* target = result_.find(aliases.child(alias.value).as_text());
      if (target != nullptr && result_.find(name) == nullptr) add(name, *target);
    }
  }

  /// The counters, the config, and whatever the training script added.
  void add_settings() {
    constexpr auto of_the_layout = std::to_array<std::string_view>(
        {"module", "buffer_names", "optimizer", "param_shapes", "frozen_param_shapes", "frozen_param_fragments",
         "shared_params", "sparse_tensor_module_names", "universal_checkpoint_info"});
    Map settings;
    for (const MapEntry& entry : root_.as_entries()) {
      const bool is_layout =
          std::find(of_the_layout.begin(), of_the_layout.end(), key_text(entry.key)) != of_the_layout.end();
      if (!is_layout && !entry.value.is_null()) settings.entries.push_back(entry);
    }
    result_.metadata = without_tensors(std::move(settings));
  }

  /// DeepSpeed's script leaves these out without a word.
  void account_for_the_module() {
    UnreadGroup others;
    for (const MapEntry& entry : root_["module"].as_entries()) {
      const std::string name = key_text(entry.key);
      const auto* reference = entry.value.get_if<TensorRef>();
      if (result_.find(name) != nullptr || entry.value.is_null()) continue;
      others.add(name, reference != nullptr ? model_.at(reference->name).byte_size() : 0);
    }
    others.report(first_.label, "item", "of the module's state that the ranks hold no f32 values for",
                  result_.origin.unread);
  }

  /// A file that holds nothing of the result is opened only to be verified.
  void add_unneeded_model_file(std::uint32_t rank) {
    std::vector<SourceFile>& files = result_.origin.files;
    if (!files_.model.contains(rank)) {
      const Error missing = missing_rank("model", rank, text(" of {}", world_size()));
      result_.origin.notes.push_back(missing.detail() + "; the weights do not need it");
      files.front().check_remainder = [missing] { throw Error(missing); };
      return;
    }
    if (!used_.insert(files_.model.at(rank)).second) return;
    const Location place = tag_ / files_.model.at(rank);
    const auto check = [place, options = first_.options] {
      const SourceFile opened = pytorch::open_torch_file(open_input(place, options)).origin.files.front();
      if (opened.check_remainder) opened.check_remainder();
    };
    files.push_back({place.label(), place.stat().byte_size, files.front().has_checksums, check, place.store()});
  }

  void account_for_other_files() {
    for (std::uint32_t rank = 1; is_stage_3() && rank < world_size(); ++rank) add_unneeded_model_file(rank);
    Origin& origin = result_.origin;
    const Location& named = first_.named_folder;
    const bool is_save_folder = (named / tag_.name()).key().lexically_normal() == tag_.key().lexically_normal();
    for (const FolderFile& file : list_files_below(tag_)) {
      const bool is_rank = find_rank_file(file.name).has_value();
      // What else lies in a folder that the user named is listed among its parts.
      if (used_.contains(file.name) || (!is_rank && !is_save_folder)) continue;
      origin.unread.push_back({(tag_ / file.name).label(),
                               is_rank ? "the file of a rank that this save does not have (left from a wider run?)"
                                       : "a file in the tag's folder that is no part of the ZeRO checkpoint",
                               file.byte_size});
    }
    if (!is_save_folder) return;
    const std::vector<std::string> beside = named.list();
    const auto is_other_tag = [&](const std::string& name) {
      return name != tag_.name() && name.starts_with("global_step");
    };
    if (std::any_of(beside.begin(), beside.end(), is_other_tag))
      origin.notes.push_back(text("read the tag {}; for another, name its folder", quote(tag_.name())));
    // A trainer keeps the config and the tokenizer there.
    origin.folder = named.label();
    origin.obsolete_companions = {std::string(latest_name), "zero_to_fp32.py", "zero_to_torch.py"};
  }

  const Input& first_;
  const Limits& limits_;
  Location tag_;
  std::vector<std::string> names_;
  TagFiles files_;
  Checkpoint model_;
  TreeField root_;
  std::vector<Partition> partitions_;
  std::set<std::string> globals_;
  /// The names of the files that are in the origin.
  std::set<std::string> used_;
  Checkpoint result_;
};

}  // namespace

Checkpoint read_zero_checkpoint(const Input& first) { return ZeroReader(first).read(); }

}  // namespace tensorctl::deepspeed
