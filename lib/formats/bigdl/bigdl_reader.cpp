// Recognises a module message, and reads its tree and its tensors.
#include "formats/bigdl/bigdl_reader.h"

#include <algorithm>

#include "containers/protobuf/wire_count.h"
#include "formats/bigdl/module_reader.h"

namespace tensorctl::bigdl {
namespace {

bool is_class_name(std::string_view name) {
  return name.find('.') != std::string_view::npos && std::all_of(name.begin(), name.end(), [](char character) {
           return std::isalnum(static_cast<unsigned char>(character)) != 0 || character == '.' || character == '_' ||
                  character == '$';
         });
}

/// A module's type follows its children, so in a file that is cut off, only the innermost first module has one.
bool probe(const Input& input) {
  WireFile file(input.file, input.label, input.options.limits);
  ByteRange message = file.whole();
  for (std::uint64_t depth = 0; depth <= Limits().max_nesting; ++depth) {
    const WireSurvey module = file.survey(message);
    if (module.find(big_dl_module::name, WireType::varint) != nullptr) return false;
    if (const WireField* type = module.find(big_dl_module::module_type, WireType::bytes);
        type != nullptr && type->payload.size() < 1024 && is_class_name(file.string(*type))) {
      return true;
    }
    const WireField* first_child = module.find(big_dl_module::sub_modules, WireType::bytes);
    if (first_child == nullptr) return false;
    message = first_child->payload;
  }
  return false;
}

enum BigdlMessage : std::uint8_t { in_module, in_module_attribute, in_value, in_array };
constexpr auto bigdl_count_rules = std::to_array<CountRule>({
    {in_module, big_dl_module::sub_modules, in_module},
    {in_module, big_dl_module::pre_modules},
    {in_module, big_dl_module::parameters},
    {in_module, big_dl_module::attr, in_module_attribute},
    {in_module_attribute, map_entry::value, in_value},
    {in_value, attr_value::module_value, in_module},
    {in_value, attr_value::array_value, in_array},
    {in_array, array_value::modules, in_module},
    {in_array, array_value::i32, {}, WireType::varint},
    {in_array, array_value::i64, {}, WireType::varint},
    {in_array, array_value::flt, {}, WireType::fixed32},
    {in_array, array_value::dbl, {}, WireType::fixed64},
    {in_array, array_value::str},
    {in_array, array_value::boolean, {}, WireType::varint},
});

Checkpoint open(const Input& input) {
  Checkpoint checkpoint;
  checkpoint.origin.files.push_back(input.source_file(false));
  WireFile file(input.file, input.label, input.options.limits);
  count_ahead_when_large(file, file.whole(), bigdl_count_rules);
  TensorReader tensors(file, input);
  checkpoint.graph = read_modules(file, tensors);
  tensors.add_tensors(checkpoint);
  return checkpoint;
}

/// A stage of a Spark pipeline is a folder with "module" and "weight".
std::optional<Location> find_entry(const Folder& folder) {
  const Location module = folder.place / "module";
  if (folder.has_file("module") && probe(open_input(module, {}))) return module;
  return std::nullopt;
}

}  // namespace

const InputFormat input_format{
    .name = format_name, .evidence = Evidence::fields, .probe = probe, .open = open, .find_entry = find_entry};

}  // namespace tensorctl::bigdl
