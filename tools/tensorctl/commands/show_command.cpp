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

}  // namespace

int run(const ShowCommand& command, const CommonFlags& flags) {
  const Checkpoint checkpoint = select(load(command.input, flags.load), flags.selection);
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
