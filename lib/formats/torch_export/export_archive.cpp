// Each storage is a record, which a JSON file describes. In older archives the tensors are a nested torch.save file.
#include "formats/torch_export/export_archive.h"

#include <algorithm>
#include <array>

#include "containers/json_tree/json_tree.h"
#include "containers/packed/unpacked.h"
#include "core/checked.h"
#include "core/names.h"
#include "core/storages.h"
#include "core/values/typed_values.h"
#include "formats/kit/blocked_tensors.h"
#include "formats/kit/zip_members.h"
#include "formats/pytorch/torch_file.h"
#include "formats/torch_export/export_graph.h"
#include "storage/views.h"

namespace tensorctl::torch_export {
namespace {

constexpr std::string_view format_record = "archive_format";
constexpr std::string_view old_program = "serialized_exported_program.json";

bool is_format_record(std::string_view name) { return name.substr(name.find('/') + 1) == format_record; }

/// These are not the numbers of torch's C++ enum.
std::optional<DType> find_exported_dtype(std::int64_t number) {
  using enum DType;
  // clang-format off
  constexpr auto types = std::to_array<std::pair<std::int64_t, DType>>({
      {1, u8}, {2, i8}, {3, i16}, {4, i32}, {5, i64}, {6, f16}, {7, f32}, {8, f64}, {10, c64}, {11, c128},
      {12, boolean}, {13, bf16}, {28, u16}, {29, f8_e4m3}, {30, f8_e5m2}, {31, f8_e4m3fnuz}, {32, f8_e5m2fnuz},
      {33, f8_e8m0}, {34, u32}, {35, u64}});
  // clang-format on
  for (const auto& [known, dtype] : types) {
    if (known == number) return dtype;
  }
  return std::nullopt;
}

class ArchiveReader {
 public:
  explicit ArchiveReader(const Input& input)
      : input_(input),
        limits_(input.options.limits),
        members_(input),
        names_(members_.names()),
        blocked_(input.label) {}

  Checkpoint read() && {
    if (members_.has(old_program)) {
      for (const char* record : {"serialized_state_dict.pt", "serialized_constants.pt"}) add_pickled(record, "");
      add_program(std::string(old_program), "");
    } else {
      read_programs();
    }
    Origin& origin = result_.checkpoint.origin;
    blocked_.describe(origin);
    members_.describe([&](std::string_view name) { return holds_no_weights(name); }, origin);
    return std::move(result_.checkpoint);
  }

 private:
  [[nodiscard]] bool holds_no_weights(std::string_view name) const {
    constexpr auto starts = std::to_array<std::string_view>(
        {"archive_", ".data/", "version", "data/sample_inputs/", "serialized_example_inputs.pt"});
    if (name.starts_with(top_)) name.remove_prefix(top_.size());
    return std::any_of(starts.begin(), starts.end(), [&](std::string_view start) { return name.starts_with(start); });
  }

  /// What follows `start` in the name of each record that has it.
  [[nodiscard]] std::vector<std::string> records_in(const std::string& start) const {
    std::vector<std::string> rests;
    for (const std::string& name : names_) {
      if (name.starts_with(start)) rests.push_back(name.substr(start.size()));
    }
    return rests;
  }

  /// Nothing for a record that is absent, or too large for metadata.
  std::optional<std::string> read_small(const std::string& record) {
    if (!members_.has(record)) return std::nullopt;
    const StoragePtr bytes = members_.open(record);
    if (bytes->size() > small_room_) {
      result_.checkpoint.origin.unread.push_back(
          input_.unread(text("{}, which is too large for metadata", quote(record)), bytes->size()));
      return std::nullopt;
    }
    small_room_ -= bytes->size();
    return read_string(*bytes, 0, bytes->size());
  }

  void read_programs() {
    const std::string& mark = *std::find_if(names_.begin(), names_.end(), is_format_record);
    top_ = mark.substr(0, mark.size() - format_record.size());
    is_big_endian_ = read_small(top_ + "byteorder") == "big";
    std::vector<std::string> programs = records_in(top_ + "models/");
    std::erase_if(programs, [](const std::string& name) { return !name.ends_with(".json"); });
    if (programs.empty())
      fail(ErrorCode::unsupported,
           "this .pt2 archive has no exported program, and compiled AOTInductor code is not read");
    for (const std::string& file : programs) {
      const std::string program = file.substr(0, file.rfind('.'));
      const std::string path = programs.size() > 1 ? program : "";
      for (const char* kind : {"weights", "constants"})
        add_tensors(text("{}data/{}/", top_, kind), program, kind, path);
      add_program(text("{}models/{}", top_, file), path);
    }
    Map extra;
    for (const std::string& name : records_in(top_ + "extra/")) {
      if (auto content = read_small(text("{}extra/{}", top_, name)))
        extra.entries.push_back({name, text_or_blob(std::move(*content))});
    }
    if (!extra.entries.empty()) result_.checkpoint.metadata.set("extra_files", std::move(extra));
  }

  void add_program(const std::string& record, const std::string& path) {
    Checkpoint& checkpoint = result_.checkpoint;
    const Value program = read_json_tree(*members_.open(record), limits_);
    Graph graph = read_export_graph(TreeField(program, "the program"), path, checkpoint);
    if (checkpoint.graph) {
      checkpoint.graph->functions.push_back(std::move(graph));
      return;
    }
    checkpoint.graph = std::move(graph);
    if (const Value* version = program.find("torch_version")) checkpoint.metadata.set("torch_version", *version);
  }

  void add_pickled(const std::string& record, const std::string& path) {
    const StoragePtr bytes = members_.open(record);
    if (bytes->size() == 0) return;
    const Input nested = make_input(seekable(bytes, input_.label), input_.label, input_.options);
    // What is no tensor, such as a script object, is kept as metadata.
    Value rest = without_tensors(pytorch::read_torch_file(nested, path, result_).tree);
    if (!rest.is_null() && (rest.get_if<Map>() == nullptr || !rest.get_if<Map>()->entries.empty()))
      result_.checkpoint.metadata.set(path.empty() ? record : path, std::move(rest));
  }

  void add_tensors(const std::string& folder, const std::string& program, std::string_view kind,
                   const std::string& path) {
    const std::string config_record = text("{}{}_{}_config.json", folder, program, kind);
    if (!members_.has(config_record)) return add_pickled(text("{}{}.pt", folder, program), path);
    const Value config = read_json_tree(*members_.open(config_record), limits_);
    const TreeField entries = TreeField(config, "the list of weights")["config"];
    for (const MapEntry& entry : entries.as_entries()) {
      const TreeField described = entries.child(entry.value);
      const std::string record = folder + described["path_name"].as_text();
      Tensor tensor{.name = path_below(path, key_text(entry.key)), .dtype = DType::u8, .shape = {1}};
      try {
        if (described["use_pickle"].is_true()) {
          add_pickled(record, tensor.name);
          continue;
        }
        describe_raw(described["tensor_meta"], record, tensor);
      } catch (const Error& error) {
        tensor = blocked_.block(std::move(tensor), error);
      }
      result_.checkpoint.add_with_unique_name(std::move(tensor), limits_);
    }
  }

  [[nodiscard]] Shape integers_in(const TreeField& list) const {
    check_limit(list.as_items().size(), limits_.max_rank, "the rank", "max_rank");
    Shape numbers;
    for (const Value& item : list.as_items()) numbers.push_back(list.child(item)["as_int"].as_integer());
    return numbers;
  }

  void describe_raw(const TreeField& meta, const std::string& record, Tensor& tensor) {
    constexpr std::int64_t strided_layout = 7;
    StoragePtr bytes = members_.open(record);
    const std::optional<DType> dtype = find_exported_dtype(meta["dtype"].as_integer());
    if (!dtype)
      fail(ErrorCode::unsupported, "no tensor dtype matches torch.export's type {}", meta["dtype"].as_integer());
    Shape shape = integers_in(meta["sizes"]);
    const std::uint64_t size = byte_size(*dtype, shape);
    tensor.dtype = *dtype;
    tensor.shape = std::move(shape);
    if (size == 0) return;
    if (meta["layout"].as_integer() != strided_layout) fail(ErrorCode::unsupported, "its sparse layout is not read");
    if (bytes->size() == 0) fail(ErrorCode::unsupported, "it was exported without values, as a fake or meta tensor");
    if (is_big_endian_) bytes = swapped_.try_emplace(record, byte_swapped(bytes, *dtype)).first->second;
    tensor.storage = std::move(bytes);
    tensor.byte_offset = checked_mul(meta["storage_offset"]["as_int"].as_size(), info(*dtype).block_bytes);
    tensor.strides = integers_in(meta["strides"]);
    if (tensor.strides == row_major_strides(tensor.shape)) tensor.strides.clear();
    validate(tensor, limits_);
  }

  const Input& input_;
  const Limits& limits_;
  ZipMembers members_;
  std::vector<std::string> names_;
  BlockedTensors blocked_;
  pytorch::Unpickled result_;
  /// The folder that all records lie in, with its slash.
  std::string top_;
  bool is_big_endian_ = false;
  std::map<std::string, StoragePtr> swapped_;
  std::uint64_t small_room_ = 32 << 20;
};

}  // namespace

bool is_export_archive(const Input& input) {
  return has_zip_member(input, [](std::string_view name) { return name == old_program || is_format_record(name); });
}

Checkpoint read_export_archive(const Input& input) { return ArchiveReader(input).read(); }

}  // namespace tensorctl::torch_export
