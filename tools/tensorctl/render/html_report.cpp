// Puts the page together, so that no text from a file can become markup.
#include "render/html_report.h"

#include <algorithm>
#include <filesystem>

#include "report_files.h"
#include "tensorctl/error.h"
#include "tensorctl/outputs.h"
#include "tensorctl/text.h"
#include "terminal/process.h"
#include "terminal/signals.h"

namespace tensorctl::cli {
namespace {

/// These characters only occur inside JSON's strings, where an escape means the same and cannot end the element.
void append_without_markup(std::string_view json, std::string& page) {
  for (const char character : json) {
    switch (character) {
      case '<': page += "\\u003c"; break;
      case '>': page += "\\u003e"; break;
      case '&': page += "\\u0026"; break;
      default: page += character;
    }
  }
}

bool holds_something_else(const std::filesystem::path& path) {
  if (path.extension() == ".html" || path.extension() == ".htm") return false;
  const std::string first_word = first_word_of_file(path, 10);
  return !first_word.empty() && first_word != "<!doctype";
}

}  // namespace

void prepare_html(const std::string& path, const CommonFlags& flags) {
  if (path.empty()) return;
  if (path == "-" && flags.json)
    throw Error(ErrorCode::invalid_argument, "--json and the page cannot both go to standard output");
  if (path != "-" && holds_something_else(path))
    throw Error(ErrorCode::invalid_argument, "--html would replace " + quote(path) + ", which is not a web page");
  clean_up_on_signals();
}

void write_html(const std::string& path, std::string_view kind, const std::vector<std::string>& inputs,
                const std::function<void(JsonWriter&)>& write_report) {
  std::string page(report_files::head_html);
  page.append("<style>\n").append(report_files::report_css).append("</style>\n");
  page.append(R"(<script type="application/json" id="report">)");
  JsonWriter json([&](std::string_view part) { append_without_markup(part, page); });
  std::vector<std::string> labels(inputs.size());
  std::transform(inputs.begin(), inputs.end(), labels.begin(), without_secrets);
  json.field("inputs", labels);
  write_report(json);
  json.finish();
  page.append("</script>\n<body>\n<script type=\"module\">\n");
  for (const std::string_view script : {report_files::common_js, report_files::table_js, report_files::treemap_js,
                                        kind == "diff"  ? report_files::diff_js
                                        : kind == "log" ? report_files::log_js
                                                        : report_files::inspect_js}) {
    page.append(script);
  }
  page.append("</script>\n<noscript>This report is drawn by JavaScript.</noscript>\n");
  replace_file(path, page);
}

}  // namespace tensorctl::cli
