#include "render/json_writer.h"
#include "requests.h"
#include "tensorctl/error.h"
#include "tensorctl/excerpt.h"
#include "tensorctl/suggest.h"
#include "tensorctl/text.h"
#include "terminal/terminal.h"

namespace tensorctl::cli {
namespace {

/// As nested lists.
void write_values(JsonWriter& json, const Excerpt& excerpt, std::size_t axis, std::size_t& next) {
  if (axis == excerpt.shape.size()) return json.value(excerpt.values[next++]);
  json.list([&] {
    for (std::int64_t index = 0; index < excerpt.shape[axis]; ++index) write_values(json, excerpt, axis + 1, next);
  });
}

void print_json(const Tensor& tensor, const Excerpt& excerpt) {
  JsonWriter json;
  json.member("name", tensor.name);
  json.member("dtype", to_string(tensor.dtype));
  json.member("tensor_shape", tensor.shape);
  json.member("shape", excerpt.shape);
  std::size_t next = 0;
  excerpt.values.empty() ? json.member("values", excerpt.values) : write_values(json.key("values"), excerpt, 0, next);
  json.finish();
}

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
  const Tensor* tensor = checkpoint.find(command.tensor);
  if (tensor == nullptr) {
    Error error(ErrorCode::not_found,
                "there is no tensor " + quote(command.tensor) + suggestion(command.tensor, checkpoint));
    error.add_file(command.input);
    throw std::move(error);
  }
  const Excerpt excerpt = read_excerpt(*tensor, {.slice = command.slice, .summarise = !command.all && !flags.json});
  if (flags.json) {
    print_json(*tensor, excerpt);
  } else {
    print((flags.quiet ? "" : title_line(*tensor, command, excerpt)) + to_string(excerpt) + "\n");
  }
  return exit_done;
}

}  // namespace tensorctl::cli
