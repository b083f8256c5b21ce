// Tells a file from a folder, and picks the format and the file's name.
#include "ops/convert/destination.h"

#include <algorithm>

#include "catalog/folder/json_file.h"
#include "catalog/folder/part_names.h"
#include "catalog/formats.h"
#include "catalog/layouts/model_folder.h"
#include "catalog/weights_names.h"
#include "core/ascii.h"
#include "core/fail.h"
#include "io/origin_places.h"
#include "io/transaction.h"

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
  std::string source = origin.files.empty() ? "" : whole_name(location_of(origin.files.front()).name());
  // diffusers marks its configs so, and a training checkpoint has no name that would tell.
  if (origin.config && origin.config->find("_diffusers_version") != nullptr && !is_conventional_name(source))
    source = "diffusion_pytorch_model.safetensors";
  return conventional_name(source, format.extensions.front());
}

const OutputFormat* default_for_folders() {
  const auto formats = all_output_formats();
  return *std::find_if(formats.begin(), formats.end(), [](const auto* each) { return each->is_default_for_folders; });
}

}  // namespace

Destination choose_destination(const Origin& origin, const Location& output, const ConvertOptions& options) {
  const bool is_stream = output.is_standard_stream();
  const bool is_folder = !is_stream && (output.name().empty() || output.is_folder());
  const OutputFormat* by_extension = find_output_by_extension(output.key().extension().string());
  // Model names have dots in them ("Qwen2.5"), so any ending that is not a format's may be a folder's.
  const bool is_meant_as_folder =
      by_extension == nullptr && !tensorctl::is_stream(output) && !is_weights_name(output.name()) &&
      (options.shard_bytes || ((!origin.folder.empty() || !options.like.empty()) && !output.exists()));
  Destination destination{.format = options.format.empty() ? by_extension : &format_named(options.format),
                          .file = output};
  if (is_folder || is_meant_as_folder) {
    if (options.format.empty()) destination.format = default_for_folders();
    destination.folder = output;
    destination.file = output / name_in_folder(origin, *destination.format);
    const Key named = text_under(origin.config.get(), weights_key);
    destination.is_named_by_config = !options.shard_bytes && options.like.empty() && named == named.filename() &&
                                     find_output_by_extension(named.extension().string()) == destination.format &&
                                     !origin.files.empty() && named == location_of(origin.files.front()).name();
    if (destination.is_named_by_config) destination.file = output / named;
  }
  if (destination.format == nullptr && kind_of_ending(output.name()) != NameKind::other) {
    fail(ErrorCode::invalid_argument, Remedy::format, "cannot write a {} file such as {}; the formats to write are {}",
         printable(output.key().extension().string()), quote(output.label()), format_choices());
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
  if (options.check && is_stream(destination.file))
    fail(ErrorCode::invalid_argument, "a check cannot read a pipe back; write to a file");
  if (!destination.folder && (!options.like.empty() || !options.set_config.empty() || options.keep_training_state))
    fail(ErrorCode::invalid_argument,
         "a config or other files need a folder as the output, so end its name with \"/\"");
  if (options.replace_companions && !options.save.overwrite)
    fail(ErrorCode::invalid_argument, Remedy::replace, "companions can only be replaced along with the weights");
}

}  // namespace tensorctl
