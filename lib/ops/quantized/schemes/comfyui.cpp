// ComfyUI's single files: 8-bit floats with one scale, declared by marks in the file itself.
#include <unordered_map>
#include <unordered_set>

#include "catalog/folder/json_file.h"
#include "core/fail.h"
#include "ops/quantized/schemes.h"

namespace tensorctl::quantized {
namespace {

/// By the stem of each layer.
using LayerFormats = std::unordered_map<std::string, std::string>;

void require_comfyui_format(const std::string& format) {
  require_known("ComfyUI format", format, {"float8_e4m3fn", "float8_e5m2"});
}

bool lies_under(const std::unordered_set<std::string>& stems, const std::string& name) {
  for (std::size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) {
    if (stems.contains(name.substr(0, dot + 1))) return true;
  }
  return stems.contains("");
}

LayerFormats formats_in_metadata(const Value& metadata) {
  LayerFormats formats;
  if (metadata.find(comfyui_metadata_key) == nullptr) return formats;
  const std::optional<Value> described = parse_json_value(text_under(&metadata, comfyui_metadata_key));
  if (!described) fail(ErrorCode::corrupt, "the metadata entry {} is no JSON", quote(comfyui_metadata_key));
  for (const auto& [name, format] : SettingsView(&*described).under("layers").entries()) {
    const auto* bare = format.get_if<std::string>();
    const std::string word = bare != nullptr ? *bare : text_under(&format, "format");
    in_tensor(key_text(name) + ".weight", [&] { require_comfyui_format(word); });
    formats.emplace(key_text(name) + ".", word);
  }
  return formats;
}

}  // namespace

bool is_comfyui_mark(const Tensor& tensor) {
  return stem_of(tensor, "comfy_quant") || (stem_of(tensor, "scaled_fp8") && tensor.element_count() <= 2);
}

LayerFinder open_comfyui(const Checkpoint& checkpoint, SettingsView /*settings*/) {
  std::unordered_set<std::string> marked;
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (auto stem = stem_of(tensor, "scaled_fp8")) marked.insert(std::move(*stem));
  }
  return [&checkpoint, marked,
          formats = formats_in_metadata(checkpoint.metadata)](const Tensor& tensor) -> std::optional<Layer> {
    const std::optional<std::string> stem = stem_of(tensor, "weight");
    if (!stem) return std::nullopt;
    LayerParts parts(checkpoint, tensor, *stem);
    const Tensor* mark = parts.find("comfy_quant");
    if (mark != nullptr) {
      const Value described = json_in(*mark);
      require_comfyui_format(text_under(&described, "format"));
    }
    const Tensor* scale = parts.find("scale_weight");
    if (scale == nullptr) scale = parts.find("weight_scale");
    const bool is_declared = mark != nullptr || formats.contains(*stem);
    // The first files mark only a whole network, in which every linear layer has a scale.
    const bool is_old_layer = is_fp8(tensor.dtype) && tensor.shape.size() == 2 && lies_under(marked, *stem);
    if (scale == nullptr && !is_declared && !is_old_layer) return std::nullopt;
    if (scale == nullptr) scale = &parts.need(is_declared ? "weight_scale" : "scale_weight");

    expect_dtype(tensor, {DType::f8_e4m3, DType::f8_e5m2, DType::f32, DType::f16, DType::bf16});
    expect_matrix(tensor, true);
    if (scale->element_count() != 1) expect_shape(*scale, {});
    const std::string codes = is_fp8(tensor.dtype) ? "fp8" : std::string(to_string(tensor.dtype));
    return parts.finish(tensor.shape, codes + blocks_text({}),
                        with_scales(tensor.shape, element_grid(tensor), *scale, {}));
  };
}

}  // namespace tensorctl::quantized
