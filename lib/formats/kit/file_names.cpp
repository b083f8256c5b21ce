#include "formats/kit/file_names.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/fail.h"

namespace tensorctl {
namespace {

constexpr auto readable_extensions =
    std::to_array<std::string_view>({".tckpt", ".safetensors", ".sft", ".bin", ".pt", ".pth", ".ckpt", ".npy", ".npz"});
// Formats that we read, but that stand for a folder only if it has no other weights.
constexpr auto deployment_extensions = std::to_array<std::string_view>({".gguf", ".onnx", ".bigdl"});
constexpr auto side_file_extensions = std::to_array<std::string_view>({".onnx_data", ".onnx.data"});
constexpr auto other_weight_extensions = std::to_array<std::string_view>(
    {".distcp", ".tcset", ".h5", ".keras", ".msgpack", ".ot", ".tflite", ".pb", ".mlmodel"});

bool ends_in_any(std::string_view name, std::span<const std::string_view> endings) {
  const std::string lower = lower_case(name);
  return std::any_of(endings.begin(), endings.end(), [&](std::string_view ending) { return lower.ends_with(ending); });
}

/// Removes `prefix` and the digits after it from the end of `text`, if they are there.
bool take_trailing_number(std::string_view& text, std::string_view prefix) {
  const std::string_view before = text.substr(0, text.find_last_not_of("0123456789") + 1);
  if (before.size() == text.size() || !before.ends_with(prefix)) return false;
  text = before.substr(0, before.size() - prefix.size());
  return true;
}

/// Removes the last dot and what follows it, and returns them.
std::string_view take_extension(std::string_view& name) {
  const std::string_view extension = name.substr(std::min(name.rfind('.'), name.size()));
  name.remove_suffix(extension.size());
  return extension;
}

bool take_shard_numbers(std::string_view& stem) {
  std::string_view rest = stem;
  if (!take_trailing_number(rest, "-of-") || !take_trailing_number(rest, "-")) return false;
  stem = rest;
  return true;
}

/// "model.fp16.bin" for "model.bin.index.fp16.json", and for "model.bin.fp16.index.json" as older diffusers wrote it.
std::optional<std::string> find_variant_of_index(std::string_view name) {
  if (take_extension(name) != ".json") return std::nullopt;
  std::string_view label = take_extension(name);
  std::string_view mark = take_extension(name);
  if (label == ".index") std::swap(label, mark);
  if (mark != ".index" || ends_in_any(label, readable_extensions) ||
      !(ends_in_any(name, readable_extensions) || ends_in_any(name, other_weight_extensions))) {
    return std::nullopt;
  }
  const std::string_view extension = take_extension(name);
  return text("{}{}{}", name, label, extension);
}

}  // namespace

bool has_readable_extension(std::string_view name) { return ends_in_any(name, readable_extensions); }

bool has_deployment_extension(std::string_view name) { return ends_in_any(name, deployment_extensions); }

std::optional<std::string_view> find_bundle_prefix(std::string_view name) {
  if (take_trailing_number(name, "-of-") && take_trailing_number(name, ".data-")) return name;
  return std::nullopt;
}

bool is_side_file_name(std::string_view name) {
  if (name.ends_with(".ckpt.index")) return true;
  if (find_bundle_prefix(name)) return name.find(".data-00000-of-") == std::string_view::npos;
  const bool is_later_part =
      name.ends_with(".gguf") && whole_name(name) != name && name.find("-00001-of-") == std::string_view::npos;
  return is_later_part || ends_in_any(name, side_file_extensions);
}

bool is_weights_name(std::string_view name) {
  // The Hugging Face trainer leaves its settings beside the weights, under a name like theirs.
  if (name == "training_args.bin") return false;
  return is_index_name(name) || has_readable_extension(name) || has_deployment_extension(name) ||
         is_side_file_name(name) || find_bundle_prefix(name) || ends_in_any(name, other_weight_extensions);
}

bool is_index_name(std::string_view name) { return name.ends_with(index_suffix) || find_variant_of_index(name); }

std::optional<std::string_view> find_uncut_name(std::string_view name) {
  if (take_trailing_number(name, "of") && take_trailing_number(name, ".part")) return name;
  return std::nullopt;
}

std::optional<std::uint32_t> find_number_between(std::string_view name, std::string_view prefix,
                                                 std::string_view suffix) {
  if (!name.starts_with(prefix)) return std::nullopt;
  name.remove_prefix(prefix.size());
  std::uint32_t number = 0;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), number);
  if (error != std::errc() || name.substr(static_cast<std::size_t>(end - name.data())) != suffix) return std::nullopt;
  return number;
}

std::string shard_name(const std::filesystem::path& whole, std::size_t number, std::size_t count) {
  return text("{}-{:05}-of-{:05}{}", whole.stem().string(), number, count, whole.extension().string());
}

std::string whole_name(std::string_view name) {
  if (std::optional<std::string> variant = find_variant_of_index(name)) return std::move(*variant);
  if (name.ends_with(index_suffix)) return std::string(name.substr(0, name.size() - index_suffix.size()));
  std::string_view stem = name;
  const std::string_view extension = take_extension(stem);
  if (take_shard_numbers(stem)) return text("{}{}", stem, extension);
  // Older diffusers put the label of a variant after the numbers.
  const std::string_view label = take_extension(stem);
  const bool is_variant_shard = (extension == ".safetensors" || extension == ".bin") && take_shard_numbers(stem);
  return is_variant_shard ? text("{}{}{}", stem, label, extension) : std::string(name);
}

std::filesystem::path path_inside(const std::filesystem::path& folder, const std::string& name) {
  std::filesystem::path relative(name);
  const auto climbs = [&] { return std::find(relative.begin(), relative.end(), "..") != relative.end(); };
  if (climbs()) relative = relative.lexically_normal();
  if (name.empty() || name.find('\0') != std::string::npos || relative.is_absolute() || climbs()) {
    fail(ErrorCode::corrupt, "the path {} leads outside the model's folder", quote(name));
  }
  // Opening one would wait for a writer for ever.
  if (std::error_code ignored; std::filesystem::is_fifo(folder / relative, ignored))
    fail(ErrorCode::corrupt, "{} is a named pipe, not a file", quote(name));
  // With an empty folder, a file that is called "-" would be taken for standard input.
  return folder.empty() && relative == "-" ? "./-" : folder / relative;
}

}  // namespace tensorctl
