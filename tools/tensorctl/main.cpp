// Runs the command, and turns any failure into a line and a status.

#include <algorithm>
#include <new>

#include "flags/advice.h"
#include "render/json_writer.h"
#include "requests.h"
#include "tensorctl/error.h"
#include "tensorctl/report_fields.h"
#include "tensorctl/text.h"
#include "terminal/process.h"
#include "terminal/terminal.h"

namespace {

/// Goes by the words alone, since the failure may be that they could not be parsed.
bool asks_for_json(const std::vector<std::string>& arguments) {
  const auto end_of_flags = std::find(arguments.begin(), arguments.end(), "--");
  return std::find(arguments.begin(), end_of_flags, "--json") != end_of_flags;
}

void print_json_error(std::string_view code, const tensorctl::Error& error) noexcept {
  using namespace tensorctl::cli;
  // A second document would spoil what is there already.
  if (has_printed()) return;
  try {
    JsonWriter json;
    json.record("error", {}, [&] { write_fields(json, code, error); });
    json.finish();
  } catch (const std::exception&) {
    // Standard error has the failure, and the status tells of it.
    return;
  }
}

}  // namespace

int main(int argc, char** argv) {
  using namespace tensorctl;
  cli::prepare_process();
  const std::vector<std::string> arguments(argv + std::min(argc, 1), argv + argc);
  const bool is_json = asks_for_json(arguments);
  try {
    return cli::run_command_line(arguments);
  } catch (const Error& error) {
    const Error advised = cli::with_advice(error);
    cli::print_error(to_string(error.code()), advised.what());
    if (is_json) print_json_error(to_string(error.code()), advised);
  } catch (const std::bad_alloc&) {
    cli::print_error("limit", "out of memory");
    if (is_json) print_json_error("limit", Error(ErrorCode::limit, "out of memory"));
  } catch (const std::exception& error) {
    cli::print_error("internal error", printable(error.what()));
    if (is_json) print_json_error("internal", Error(ErrorCode::unsupported, printable(error.what())));
  }
  return cli::exit_failed;
}
