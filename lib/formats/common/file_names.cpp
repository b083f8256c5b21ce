#include "formats/common/file_names.h"

#include <algorithm>
#include <array>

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

}  // namespace

std::string lower_case(std::string_view ascii) {
  std::string lower(ascii);
  for (char& character : lower) {
    if (character >= 'A' && character <= 'Z') character = static_cast<char>(character - 'A' + 'a');
  }
  return lower;
}

std::string_view without_leading_space(std::string_view content) {
  if (content.starts_with("\xEF\xBB\xBF")) content.remove_prefix(3);
  return content.substr(std::min(content.size(), content.find_first_not_of(" \t\r\n")));
}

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
  return name.ends_with(index_suffix) || has_readable_extension(name) || has_deployment_extension(name) ||
         is_side_file_name(name) || find_bundle_prefix(name) || ends_in_any(name, other_weight_extensions);
}

std::string shard_name(const std::filesystem::path& whole, std::size_t number, std::size_t count) {
  return text("{}-{:05}-of-{:05}{}", whole.stem().string(), number, count, whole.extension().string());
}

std::string whole_name(std::string_view name) {
  if (name.ends_with(index_suffix)) return std::string(name.substr(0, name.size() - index_suffix.size()));
  const std::size_t dot = std::min(name.rfind('.'), name.size());
  std::string_view stem = name.substr(0, dot);
  if (!take_trailing_number(stem, "-of-") || !take_trailing_number(stem, "-")) return std::string(name);
  return std::string(stem).append(name.substr(dot));
}

std::filesystem::path path_inside(const std::filesystem::path& folder, const std::string& name) {
  const std::filesystem::path relative(name);
  if (name.empty() || name.find('\0') != std::string::npos || relative.is_absolute() ||
      std::find(relative.begin(), relative.end(), "..") != relative.end()) {
    fail(ErrorCode::corrupt, "the path {} leads outside the model's folder", quote(name));
  }
  // Opening one would wait for a writer for ever.
  if (std::error_code ignored; std::filesystem::is_fifo(folder / relative, ignored))
    fail(ErrorCode::corrupt, "{} is a named pipe, not a file", quote(name));
  // With an empty folder, a file that is called "-" would be taken for standard input.
  return folder.empty() && name == "-" ? "./-" : folder / relative;
}

}  // namespace tensorctl
