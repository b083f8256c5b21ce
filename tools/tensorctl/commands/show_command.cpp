// `show`: prints a tensor's values.
#include "render/json_writer.h"
#include "requests.h"
#include "tensorctl/error.h"
#include "tensorctl/excerpt.h"
#include "tensorctl/report_fields.h"
#include "tensorctl/suggest.h"
#include "tensorctl/text.h"
#include "terminal/terminal.h"

namespace tensorctl::cli {
namespace {

std::string title_line(const Tensor& tensor, const ShowCommand& command, const Excerpt& excerpt) {
  std::string line = styled(printable(tensor.name), Style::bold).append("  ").append(to_string(tensor.dtype));
  line += " " + shape_text(tensor.shape);
  if (!command.slice.empty()) line += "  slice " + printable(command.slice) + " is " + shape_text(excerpt.shape);
  if (tensor.quantization) line += "  quantized: these are its integers";
  return line + "\n";
}

/// Text is printed as it is, line by line, so that a chat template can be read or piped.
void print_setting(const std::string& name, const Value& value, const CommonFlags& flags) {
  if (flags.json) {
    JsonWriter json;
    json.field("name", name);
    json.field("value", value);
    return json.finish();
  }
  const auto* text = value.get_if<std::string>();
  if (text == nullptr) return print(to_string(value) + "\n");
  std::string lines;
  for (std::size_t start = 0, end = 0; end < text->size(); start = end + 1) {
    end = std::min(text->find_first_of("\n\t", start), text->size());
    lines += printable(std::string_view(*text).substr(start, end - start)) + text->substr(end, 1);
  }
  print(lines.ends_with('\n') ? lines : lines + "\n");
}

}  // namespace

int run(const ShowCommand& command, const CommonFlags& flags) {
  const Checkpoint checkpoint = select(flags.open(command.input), flags.selection);
  if (checkpoint.find(command.tensor) == nullptr && command.slice.empty()) {
    if (const std::optional<Value> setting = find_setting(checkpoint, command.tensor)) {
      print_setting(command.tensor, *setting, flags);
      return exit_done;
    }
  }
  const Tensor& tensor = tensor_or_suggest(checkpoint, command.tensor, command.input);
  const Excerpt excerpt = read_excerpt(tensor, {.slice = command.slice, .summarise = !command.all && !flags.json});
  if (flags.json) {
    JsonWriter json;
    write_fields(json, tensor, excerpt);
    json.finish();
  } else {
    print((flags.quiet ? "" : title_line(tensor, command, excerpt)) + to_string(excerpt) + "\n");
  }
  return exit_done;
}

}  // namespace tensorctl::cli
