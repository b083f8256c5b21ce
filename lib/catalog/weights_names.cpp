// Asks the formats about a name, and knows how shards, indexes and variants are named.
#include "catalog/weights_names.h"

#include <algorithm>
#include <array>

#include "catalog/formats.h"
#include "core/ascii.h"
#include "core/format.h"

namespace tensorctl {
namespace {

/// Those of a layout, and of formats that we do not read.
constexpr auto other_endings = std::to_array<std::string_view>({".nemo", ".ot", ".mlmodel"});

/// "model.fp16.bin" for "model.bin.index.fp16.json", and for "model.bin.fp16.index.json" as older diffusers wrote it.
std::optional<std::string> find_variant_of_index(std::string_view name) {
  if (take_extension(name) != ".json") return std::nullopt;
  std::string_view label = take_extension(name);
  std::string_view mark = take_extension(name);
  if (label == ".index") std::swap(label, mark);
  if (mark != ".index" || kind_of_ending(label) == NameKind::weights) return std::nullopt;
  const NameKind kind = kind_of_ending(name);
  if (kind != NameKind::weights && kind != NameKind::loose_weights) return std::nullopt;
  const std::string_view extension = take_extension(name);
  return text("{}{}{}", name, label, extension);
}

}  // namespace

NameKind kind_of_ending(std::string_view name) {
  const std::string lower = lower_case(name);
  for (const Format& format : all_formats()) {
    for (const FileEnding& ending : format.endings) {
      if (lower.ends_with(ending.text)) return ending.kind;
    }
  }
  const bool is_other = std::any_of(other_endings.begin(), other_endings.end(),
                                    [&](std::string_view ending) { return lower.ends_with(ending); });
  return is_other ? NameKind::loose_weights : NameKind::other;
}

NameKind kind_of_name(std::string_view name) {
  for (const Format& format : all_formats()) {
    if (const auto kind = format.kind_of_part != nullptr ? format.kind_of_part(name) : std::nullopt) return *kind;
  }
  return kind_of_ending(name);
}

bool is_weights_name(std::string_view name) {
  // The Hugging Face trainer leaves its settings beside the weights, under a name like theirs.
  return name != "training_args.bin" && (is_index_name(name) || kind_of_name(name) != NameKind::other);
}

bool is_index_name(std::string_view name) { return name.ends_with(index_suffix) || find_variant_of_index(name); }

std::string whole_name(std::string_view name) {
  if (std::optional<std::string> variant = find_variant_of_index(name)) return std::move(*variant);
  if (name.ends_with(index_suffix)) return std::string(name.substr(0, name.size() - index_suffix.size()));
  if (std::optional<std::string> whole = find_unsharded_name(name)) return std::move(*whole);
  // Older diffusers put the label of a variant after the numbers.
  std::string_view labelled = name;
  const std::string_view extension = take_extension(labelled);
  const std::optional<std::string> variant =
      extension == ".safetensors" || extension == ".bin" ? find_unsharded_name(labelled) : std::nullopt;
  return variant ? *variant + std::string(extension) : std::string(name);
}

std::optional<std::string_view> find_uncut_name(std::string_view name) {
  if (take_trailing_number(name, "of") && take_trailing_number(name, ".part")) return name;
  return std::nullopt;
}

}  // namespace tensorctl
