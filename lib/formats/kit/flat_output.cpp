// Names the ties, sparse layouts and metadata that a flat list loses.
#include "formats/kit/flat_output.h"

#include "core/fail.h"
#include "numeric/dequantize.h"

namespace tensorctl {

void fail_dtype(const Tensor& tensor, std::string_view format) {
  Error error(ErrorCode::unsupported, text("{} has no {} dtype, which .tckpt has", format, to_string(tensor.dtype)));
  error.set_remedy(can_dequantize(tensor.dtype) || tensor.dtype == DType::bf16 ? Remedy::cast : Remedy::exclude);
  error.add_tensor(tensor.name);
  throw std::move(error);
}

void check_flat_tensors(const Checkpoint& checkpoint, std::string_view format, std::vector<Loss>& losses) {
  const std::vector<std::optional<StorageId>> ids = checkpoint.storage_ids();
  std::vector<std::string> sharing;
  std::vector<std::string> placed;
  StorageId next_new_id = 0;
  for (std::size_t index = 0; index < ids.size(); ++index) {
    const Tensor& tensor = checkpoint.tensors()[index];
    if (tensor.quantization) {
      in_tensor(tensor.name, [&] { fail(ErrorCode::unsupported, "{} cannot hold its quantization scales", format); });
    }
    if (tensor.placement) placed.push_back(tensor.name);
    if (ids[index] == next_new_id) {
      ++next_new_id;
    } else if (ids[index]) {
      sharing.push_back(tensor.name);
    }
  }
  if (!sharing.empty()) {
    losses.push_back({LossKind::sharing, text("{} cannot share memory between tensors, so {} {} stored separately",
                                              format, name_list(sharing), sharing.size() == 1 ? "is" : "are")});
  }
  if (!placed.empty()) {
    losses.push_back(
        {LossKind::metadata, text("{} cannot hold the place in a larger tensor of {}", format, name_list(placed))});
  }
}

void check_no_metadata(const Checkpoint& checkpoint, std::string_view format, std::vector<Loss>& losses) {
  const Value settings = without_tensors(checkpoint.metadata);
  std::vector<std::string> dropped;
  if (const auto* map = settings.get_if<Map>()) {
    for (const auto& [key, value] : map->entries) {
      // This entry only says which framework saved a safetensors file.
      if (key != "format" || value != "pt") dropped.push_back(key_text(key));
    }
  } else if (!settings.is_null()) {
    dropped.push_back(to_string(settings));
  }
  if (dropped.empty()) return;
  losses.push_back({LossKind::metadata, text("{} cannot hold metadata; dropped: {}", format, name_list(dropped))});
}

}  // namespace tensorctl
