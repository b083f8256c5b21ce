// Reads each table of options by its list of fields.
#include "formats/tflite/operator_options.h"

#include <array>

#include "core/values/typed_values.h"
#include "formats/tflite/tflite_schema.h"

namespace tensorctl::tflite {
namespace {

template <class Stored, class Shown>
Value read_option(PagedFile& file, const FlatTable& table, FlatTable::Field field, std::string_view type) {
  const int absent = type.find('=') != std::string_view::npos ? type.back() - '0' : 0;
  if (!type.starts_with('[')) return static_cast<Shown>(table.scalar<Stored>(field, static_cast<Stored>(absent)));
  List items;
  const std::vector<Stored> numbers = table.numbers<Stored>(field);
  file.charge(numbers.size() * sizeof(Value));
  for (const Stored number : numbers) items.items.emplace_back(static_cast<Shown>(number));
  return items;
}

Value option_value(PagedFile& file, const FlatTable& table, FlatTable::Field field, std::string_view type) {
  if (type == "[B") return Blob{table.string(field)};
  switch (type[type.starts_with('[') ? 1 : 0]) {
    case 's': return text_or_blob(table.string(field));
    case '?': return read_option<std::uint8_t, bool>(file, table, field, type);
    case 'i': return read_option<std::int32_t, std::int64_t>(file, table, field, type);
    case 'I': return read_option<std::uint32_t, std::int64_t>(file, table, field, type);
    case 'q': return read_option<std::int64_t, std::int64_t>(file, table, field, type);
    case 'f': return read_option<float, double>(file, table, field, type);
    // The small enumerations, none of which is negative.
    default: return read_option<std::uint8_t, std::int64_t>(file, table, field, type);
  }
}

/// The two enumerations that nearly every model has.
Value with_name(std::string_view option, Value value) {
  constexpr auto paddings = std::to_array<const char*>({"SAME", "VALID"});
  constexpr auto activations =
      std::to_array<const char*>({"NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT"});
  using Names = std::span<const char* const>;
  const Names names = option == "padding"                     ? Names(paddings)
                      : option == "fused_activation_function" ? Names(activations)
                                                              : Names();
  const auto* number = value.get_if<std::int64_t>();
  if (number == nullptr || *number < 0 || *number >= std::ssize(names)) return value;
  return names[static_cast<std::size_t>(*number)];
}

}  // namespace

bool add_options(PagedFile& file, const FlatTable& operation, Node& node) {
  bool knows_all = true;
  for (const bool is_second : {false, true}) {
    const std::optional<FlatTable> table =
        operation.table(is_second ? OperatorField::second_options : OperatorField::options);
    const auto type =
        operation.scalar<std::uint8_t>(is_second ? OperatorField::second_options_type : OperatorField::options_type);
    const std::optional<std::string_view> listed = find_option_fields(is_second, type);
    knows_all = knows_all && listed;
    std::string_view fields = listed.value_or("");
    for (FlatTable::Field number = 0; table && !fields.empty(); ++number) {
      const std::string_view field = fields.substr(0, fields.find(' '));
      fields.remove_prefix(std::min(fields.size(), field.size() + 1));
      if (field == "-") continue;
      const std::string_view name = field.substr(0, field.find(':'));
      file.charge(sizeof(Value));
      node.attributes.push_back(
          {std::string(name), with_name(name, option_value(file, *table, number, field.substr(name.size() + 1)))});
    }
  }
  std::string custom = operation.string(OperatorField::custom_options);
  if (const auto offset = operation.scalar<std::uint64_t>(OperatorField::large_options_offset); offset > 1)
    custom =
        file.read(offset, operation.scalar<std::uint64_t>(OperatorField::large_options_size), "a table of options");
  if (!custom.empty()) node.attributes.push_back({"custom_options", Blob{std::move(custom)}});
  return knows_all;
}

}  // namespace tensorctl::tflite
