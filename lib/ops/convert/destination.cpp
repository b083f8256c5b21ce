#include "ops/convert/destination.h"

#include <algorithm>

#include "catalog/layouts/model_folder.h"
#include "core/fail.h"
#include "formats/kit/file_names.h"
#include "io/local/read/file_source.h"
#include "pipeline/scan.h"

namespace tensorctl {
namespace {

namespace fs = std::filesystem;

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored) && !is_folder(path);
}

bool is_same_file(const fs::path& left, const fs::path& right) {
  std::error_code ignored;
  return fs::equivalent(left, right, ignored);
}

std::string format_choices() {
  std::string choices;
  for (const std::string_view name : output_formats()) choices.append(choices.empty() ? "" : ", ").append(name);
  return choices;
}

const OutputFormat* find_by_extension(std::string_view extension) {
  for (const OutputFormat* format : all_output_formats()) {
    if (std::find(format->extensions.begin(), format->extensions.end(), extension) != format->extensions.end())
      return format;
  }
  return nullptr;
}

const OutputFormat& format_named(const std::string& name) {
  const std::string lower = lower_case(name);
  for (const OutputFormat* format : all_output_formats()) {
    if (format->name == lower) return *format;
  }
  if (const OutputFormat* format = find_by_extension(lower.starts_with('.') ? lower : "." + lower)) return *format;
  fail(ErrorCode::invalid_argument, "cannot write the format {}; the choices are {}", quote(name), format_choices());
}

/// Loaders look for a fixed name, which differs between transformers, diffusers and adapters.
std::string name_in_folder(const Origin& origin, const OutputFormat& format) {
  const std::string source =
      origin.files.empty() ? "" : whole_name(fs::path(origin.files.front().path).filename().string());
  return conventional_name(source, format.extensions.front());
}

void copy_folder(const fs::path& from, const fs::path& to, const fs::path& relative, Transaction& transaction,
                 ConvertReport& report) {
  for (const std::string& name : list_folder(from / relative)) {
    const fs::path source = from / relative / name;
    const fs::path target = to / relative / name;
    std::error_code ignored;
    if (name.starts_with('.') || is_same_file(source, to)) continue;
    if (is_folder(source)) {
      // A linked folder could lead anywhere, or in a circle.
      if (!fs::is_symlink(source, ignored)) copy_folder(from, to, relative / name, transaction, report);
    } else if (is_weights_name(name)) {
      if (!relative.empty())
        report.notes.push_back("did not copy the other weights in " + quote((relative / name).string()));
    } else if (fs::is_regular_file(source, ignored) && !fs::exists(fs::symlink_status(target, ignored))) {
      fs::path parent = to;
      for (const fs::path& step : relative) transaction.create_folder(parent /= step);
      Sink& sink = transaction.create(target);
      const ScanItem item{.first = {open_file(source, false)}};
      scan({&item, 1}, {.threads = 1}, [&](const Piece& piece) { sink.write(piece.first); });
      report.copied.push_back((relative / name).string());
    } else if (fs::is_regular_file(source, ignored)) {
      report.notes.push_back("kept the existing " + quote(target.string()));
    }
  }
}

}  // namespace

Destination choose_destination(const Origin& origin, const fs::path& output, const ConvertOptions& options) {
  if (output.empty()) fail(ErrorCode::invalid_argument, "the output path is empty");
  const bool is_stream = output == standard_stream_path;
  const OutputFormat* by_extension = find_by_extension(lower_case(output.extension().string()));
  // Model names have dots in them ("Qwen2.5"), so any ending that is not a format's may be a folder's.
  const bool is_meant_as_folder =
      by_extension == nullptr && !is_stream && !is_weights_name(output.filename().string()) &&
      !output.string().starts_with("/dev/") && (options.shard_bytes || (!origin.folder.empty() && !is_file(output)));
  Destination destination{.format = options.format.empty() ? by_extension : &format_named(options.format),
                          .path = output};
  if (is_meant_as_folder || (!is_stream && (is_folder(output) || !output.has_filename()))) {
    if (options.format.empty()) destination.format = &format_named("safetensors");
    destination.folder = output;
    destination.path = output / name_in_folder(origin, *destination.format);
  }
  if (destination.format == nullptr) {
    fail(ErrorCode::invalid_argument, "cannot tell the format from the name {}; use --to with one of {}",
         quote(output.string()), format_choices());
  }
  if (!options.shard_bytes) return destination;
  if (*options.shard_bytes == 0) fail(ErrorCode::invalid_argument, "shards need a size above zero");
  if (is_stream) fail(ErrorCode::invalid_argument, "shards need a folder, and cannot go into a pipe");
  if (!destination.format->can_shard)
    fail(ErrorCode::invalid_argument, "{} has no shards; safetensors and GGUF do", destination.format->name);
  return destination;
}

void copy_other_files(const fs::path& from, const fs::path& to, Transaction& transaction, ConvertReport& report) {
  if (!is_same_file(from, to)) copy_folder(from, to, {}, transaction, report);
}

}  // namespace tensorctl
