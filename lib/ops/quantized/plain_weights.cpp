// Puts plain weights in the place of quantized ones, in each component of a model, and keeps its folder true.
#include <algorithm>
#include <map>
#include <unordered_map>

#include "catalog/folder/json_file.h"
#include "catalog/folder/parts.h"
#include "core/checked.h"
#include "core/quantization_state.h"
#include "numeric/numbers.h"
#include "ops/edit/renaming.h"
#include "ops/folder/config_edits.h"
#include "ops/folder/settings.h"
#include "ops/quantized/declared_scheme.h"
#include "ops/quantized/schemes.h"
#include "storage/ties.h"
#include "tensorctl/content.h"
#include "tensorctl/quantized.h"

namespace tensorctl {
namespace {

using quantized::Layer;
using quantized::ScaledModel;

bool is_plain_float(DType dtype) { return is_cast_target(dtype) && info(dtype).block_bytes > 1; }

/// These need nothing else to become numbers.
bool stands_alone(DType dtype) { return quantized::is_fp8(dtype) || info(dtype).kind == DTypeKind::block; }

std::string input_name(const Origin& origin) {
  return !origin.folder.empty() || origin.files.empty() ? origin.folder : origin.files.front().path;
}

/// Whatever still looks quantized would be passed off as a plain weight.
void require_nothing_left(const Checkpoint& checkpoint, const ScaledModel& model) {
  QuantizationFinder finder;
  std::vector<const Tensor*> others;
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (model.used.contains(&tensor)) continue;
    finder.notice(tensor);
    others.push_back(&tensor);
  }
  const bool has_fp8 =
      std::any_of(others.begin(), others.end(), [](const Tensor* each) { return quantized::is_fp8(each->dtype); });
  for (const Tensor* tensor : others) {
    in_tensor(tensor->name, [&] {
      if (info(tensor->dtype).kind == DTypeKind::block && !decodes_to_f32(tensor->dtype))
        fail(ErrorCode::unsupported, "{} cannot be decoded", to_string(tensor->dtype));
      if (info(tensor->dtype).kind == DTypeKind::quantized)
        fail(ErrorCode::unsupported, "cannot dequantize the dtype {}", to_string(tensor->dtype));
      const bool is_left = (finder.is_codes(*tensor) && !stands_alone(tensor->dtype)) ||
                           ((has_fp8 || !model.scheme.empty()) && finder.is_state(*tensor));
      if (!is_left) return;
      if (!model.scheme.empty())
        fail(ErrorCode::unsupported, "it looks like a part of a quantized weight, but fits no layer of {}",
             model.scheme);
      fail(ErrorCode::unsupported, "it looks like a part of a quantized weight, but nothing says in which scheme{}",
           checkpoint.origin.model_folder ? "" : " (a model's folder has that in its config.json)");
    });
  }
}

ScaledModel checked_model(const Checkpoint& checkpoint) {
  return in_file(input_name(checkpoint.origin), [&] {
    ScaledModel model = quantized::find_scaled_model(checkpoint);
    require_nothing_left(checkpoint, model);
    return model;
  });
}

DType usual_dtype(const Checkpoint& checkpoint, const ScaledModel& model) {
  const Value* config = checkpoint.origin.config.get();
  for (const Value* each : {config, SettingsView(config).find("text_config")}) {
    for (const std::string_view key : {"dtype", "torch_dtype"}) {
      const std::optional<DType> named = find_dtype_as_spelled(text_under(each, key));
      if (named && is_plain_float(*named)) return *named;
    }
  }
  std::map<DType, double> elements{{DType::f32, 0}};
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (is_plain_float(tensor.dtype) && !model.used.contains(&tensor))
      elements[tensor.dtype] += static_cast<double>(tensor.element_count());
  }
  return std::max_element(elements.begin(), elements.end(),
                          [](auto left, auto right) { return left.second < right.second; })
      ->first;
}

void remove_descriptions(Checkpoint& checkpoint) {
  if (auto* map = std::get_if<Map>(&checkpoint.metadata.data))
    std::erase_if(map->entries,
                  [](const MapEntry& entry) { return key_text(entry.key) == quantized::comfyui_metadata_key; });
  Origin& origin = checkpoint.origin;
  std::vector<ConfigEdit> edits;
  for (const std::string_view key : quantized::description_keys) {
    edits.push_back({{std::string(key)}});
    edits.push_back({{"text_config", std::string(key)}});
  }
  edit_config(origin, edits);
  origin.obsolete_companions.insert(origin.obsolete_companions.end(), quantized::description_files.begin(),
                                    quantized::description_files.end());
}

/// For one set of weights. Nothing where it has no quantization.
std::optional<Checkpoint> with_plain_weights(const Checkpoint& source, const DequantizeOptions& options) {
  const ScaledModel model = checked_model(source);
  const std::span<const Tensor> tensors = source.tensors();
  if (model.scheme.empty() &&
      std::none_of(tensors.begin(), tensors.end(), [](const Tensor& each) { return stands_alone(each.dtype); })) {
    return std::nullopt;
  }
  if (source.graph)
    in_file(input_name(source.origin), [] { fail(ErrorCode::unsupported, "its graph needs the weights as they are"); });

  const DType dtype = options.dtype ? *options.dtype : usual_dtype(source, model);
  std::unordered_map<const Tensor*, const Layer*> layer_of_codes;
  NewNames names;
  for (const Layer& layer : model.layers) {
    layer_of_codes.emplace(layer.parts.front(), &layer);
    if (layer.name != layer.parts.front()->name) names.emplace(layer.parts.front()->name, layer.name);
  }

  Checkpoint plain = source;
  static_cast<void>(plain.take_tensors());
  const std::vector<std::size_t> leaders = tie_leaders(tensors);
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    const Tensor& tensor = tensors[index];
    const Tensor& leader = tensors[leaders[index]];
    in_tensor(tensor.name, [&] {
      if (const auto found = layer_of_codes.find(&tensor); found != layer_of_codes.end()) {
        plain.add(make_tensor(tensor.name, dtype, found->second->shape, found->second->values(dtype)), no_limits);
      } else if (model.used.contains(&tensor)) {
        return;
      } else if (!stands_alone(tensor.dtype)) {
        plain.add(tensor, no_limits);
      } else if (&leader != &tensor && !model.used.contains(&leader)) {
        plain.add(plain.at(leader.name).tied_as(tensor.name), no_limits);
      } else {
        plain.add(cast(tensor, dtype), no_limits);
      }
    });
  }
  plain.metadata =
      without_tensors(plain.metadata, [&](const TensorRef& each) { return plain.find(each.name) == nullptr; });
  rename_tensors(plain, names, [](std::string path) { return path; });
  if (model.scheme.empty()) return plain;
  remove_descriptions(plain);
  std::size_t others = model.used.size();
  for (const Layer& layer : model.layers) others -= layer.parts.size();
  plain.origin.notes.push_back(text(
      "dequantized {} from {} to {}{}", count_text(model.layers.size(), "weight"), model.scheme, to_string(dtype),
      others == 0 ? "" : text(", and left out {} that only the quantized model needs", count_text(others, "tensor"))));
  return plain;
}

void add_to_summary(const Checkpoint& checkpoint, std::optional<QuantizationSummary>& summary,
                    std::uint64_t& parameters) {
  const ScaledModel model =
      in_file(input_name(checkpoint.origin), [&] { return quantized::find_scaled_model(checkpoint); });
  if (!model.scheme.empty()) {
    if (!summary) summary.emplace();
    require_nothing_left(checkpoint, model);
    for (const Layer& layer : model.layers) {
      std::vector<QuantizedGroup>& groups = summary->groups;
      auto group = std::find_if(groups.begin(), groups.end(), [&](const QuantizedGroup& each) {
        return each.scheme == model.scheme && each.codes == layer.codes;
      });
      if (group == groups.end()) group = groups.insert(group, {model.scheme, layer.codes});
      ++group->weights;
      group->parameters = checked_add(group->parameters, element_count(layer.shape));
      parameters = checked_add(parameters, element_count(layer.shape));
      for (const Tensor* part : layer.parts) group->bytes = checked_add(group->bytes, part->byte_size());
    }
  }
  const std::span<const Tensor> tensors = checkpoint.tensors();
  // The plain components of a folder count too. A lone plain file needs no count, and may have millions of tensors.
  const bool may_count = summary || !checkpoint.origin.folder.empty();
  const std::vector<std::size_t> leaders = may_count ? tie_leaders(tensors) : std::vector<std::size_t>();
  for (std::size_t index = 0; index < leaders.size(); ++index) {
    if (leaders[index] == index && !model.used.contains(&tensors[index]))
      parameters = checked_add(parameters, tensors[index].element_count());
  }
}

}  // namespace

Checkpoint dequantize(Checkpoint checkpoint, const DequantizeOptions& options) {
  if (options.dtype && !is_plain_float(*options.dtype))
    fail(ErrorCode::invalid_argument, "cannot dequantize to {}, only to f64, f32, f16 or bf16",
         to_string(*options.dtype));
  if (checkpoint.origin.model_folder && !checkpoint.origin.model_folder->has_main) {
    auto folder = std::make_shared<ModelFolder>(*checkpoint.origin.model_folder);
    Checkpoint whole;
    for (Component& component : folder->components) {
      if (auto plain = with_plain_weights(component.checkpoint, options)) component.checkpoint = std::move(*plain);
      add_with_prefix(component, whole);
    }
    whole.origin = std::move(checkpoint.origin);
    whole.origin.model_folder = std::move(folder);
    return whole;
  }

  std::vector<Component> components;
  if (is_whole_model(checkpoint.origin)) {
    for (const Part& part : parts_of(checkpoint.origin, Opening::components)) {
      if (part.role != PartRole::component || !part.checkpoint) continue;
      if (auto plain = with_plain_weights(*part.checkpoint, options))
        components.push_back({part.name, std::move(*plain)});
    }
  }
  if (auto plain = with_plain_weights(checkpoint, options)) checkpoint = std::move(*plain);
  if (!components.empty()) {
    auto folder = std::make_shared<ModelFolder>(*checkpoint.origin.model_folder);
    folder->replaced.insert(folder->replaced.begin(), components.begin(), components.end());
    checkpoint.origin.model_folder = std::move(folder);
  }
  return checkpoint;
}

std::optional<QuantizationSummary> summarise_quantization(const Checkpoint& checkpoint) {
  std::optional<QuantizationSummary> summary;
  std::uint64_t parameters = 0;
  try {
    const std::shared_ptr<const ModelFolder>& folder = checkpoint.origin.model_folder;
    if (folder && !folder->has_main) {
      for (const Component& component : folder->components) add_to_summary(component.checkpoint, summary, parameters);
    } else {
      add_to_summary(checkpoint, summary, parameters);
    }
  } catch (const Error& error) {
    if (error.code() == ErrorCode::io) throw;
    const std::optional<std::string>& tensor = error.tensor();
    return QuantizationSummary{.problem =
                                   tensor ? text("tensor {}: {}", quote(*tensor), error.detail()) : error.detail()};
  }
  if (summary) summary->parameters = parameters;
  return summary;
}

}  // namespace tensorctl
