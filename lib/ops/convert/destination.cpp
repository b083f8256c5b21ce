// Tells a file from a folder, and picks the format and the file's name.
#include "ops/convert/destination.h"

#include <algorithm>

#include "catalog/formats.h"
#include "catalog/layouts/model_folder.h"
#include "catalog/weights_names.h"
#include "core/ascii.h"
#include "core/fail.h"
#include "io/file_set.h"
#include "io/origin_places.h"
#include "pipeline/scan.h"

namespace tensorctl {
namespace {

std::string format_choices() {
  std::string choices;
  for (const std::string_view name : output_formats()) choices.append(choices.empty() ? "" : ", ").append(name);
  return choices;
}

const OutputFormat& format_named(const std::string& name) {
  const std::string lower = lower_case(name);
  for (const OutputFormat* format : all_output_formats()) {
    if (format->name == lower) return *format;
  }
  if (const OutputFormat* format = find_output_by_extension(lower.starts_with('.') ? lower : "." + lower))
    return *format;
  fail(ErrorCode::invalid_argument, "cannot write the format {}; the choices are {}", quote(name), format_choices());
}

/// Loaders look for a fixed name, which differs between transformers, diffusers and adapters.
std::string name_in_folder(const Origin& origin, const OutputFormat& format) {
  const std::string source = origin.files.empty() ? "" : whole_name(location_of(origin.files.front()).name());
  return conventional_name(source, format.extensions.front());
}

const OutputFormat* default_for_folders() {
  const auto formats = all_output_formats();
  return *std::find_if(formats.begin(), formats.end(), [](const auto* each) { return each->is_default_for_folders; });
}

void copy_folder(const Location& from, const Location& to, const Key& relative, Transaction& transaction,
                 ConvertReport& report) {
  for (const std::string& name : (from / relative).list()) {
    const Location source = from / relative / name;
    const Location target = to / relative / name;
    if (name.starts_with('.') || is_same_file(source, to)) continue;
    if (source.is_folder()) {
      // A linked folder could lead anywhere, or in a circle.
      if (source.stat_entry().kind != FileKind::link) copy_folder(from, to, relative / name, transaction, report);
    } else if (is_weights_name(name)) {
      if (!relative.empty())
        report.notes.push_back("did not copy the other weights in " + quote((relative / name).string()));
    } else if (source.is_file() && target.stat_entry().kind == FileKind::missing) {
      Key parent = to.key();
      for (const Key& step : relative) transaction.create_folder(parent /= step);
      Sink& sink = transaction.create(target.key());
      const ScanItem item{.first = {source.open()}};
      scan({&item, 1}, {.threads = 1}, [&](const Piece& piece) { sink.write(piece.first); });
      report.copied.push_back((relative / name).string());
    } else if (source.is_file()) {
      report.notes.push_back("kept the existing " + quote(target.label()));
    }
  }
}

}  // namespace

Destination choose_destination(const Origin& origin, const Location& output, const ConvertOptions& options) {
  const bool is_stream = output.is_standard_stream();
  const bool is_folder = !is_stream && (output.name().empty() || output.is_folder());
  const OutputFormat* by_extension = find_output_by_extension(output.key().extension().string());
  // Model names have dots in them ("Qwen2.5"), so any ending that is not a format's may be a folder's.
  const bool is_meant_as_folder = by_extension == nullptr && !is_stream && !is_weights_name(output.name()) &&
                                  !output.label().starts_with("/dev/") &&
                                  (options.shard_bytes || (!origin.folder.empty() && !output.exists()));
  Destination destination{.format = options.format.empty() ? by_extension : &format_named(options.format),
                          .file = output};
  if (is_folder || is_meant_as_folder) {
    if (options.format.empty()) destination.format = default_for_folders();
    destination.folder = output;
    destination.file = output / name_in_folder(origin, *destination.format);
  }
  if (destination.format == nullptr) {
    fail(ErrorCode::invalid_argument, Remedy::format, "cannot tell the format from the name {}; the formats are {}",
         quote(output.label()), format_choices());
  }
  if (!options.shard_bytes) return destination;
  if (*options.shard_bytes == 0) fail(ErrorCode::invalid_argument, "shards need a size above zero");
  if (is_stream) fail(ErrorCode::invalid_argument, "shards need a folder, and cannot go into a pipe");
  if (!destination.format->can_shard)
    fail(ErrorCode::invalid_argument, "{} has no shards; safetensors and GGUF do", destination.format->name);
  return destination;
}

void check_destination(const Destination& destination, const ConvertOptions& options) {
  if (is_stream(destination.file)) {
    if (options.check) fail(ErrorCode::invalid_argument, "a check cannot read a pipe back; write to a file");
    return;
  }
  Location target = destination.folder.value_or(destination.file);
  if (target.name().empty()) target = target.folder();
  if (options.dry_run && !target.folder().is_folder())
    in_file(target.label(), [] { fail(ErrorCode::not_found, "its folder does not exist"); });
}

void copy_other_files(const Location& from, const Location& to, Transaction& transaction, ConvertReport& report) {
  if (!is_same_file(from, to)) copy_folder(from, to, {}, transaction, report);
}

}  // namespace tensorctl
