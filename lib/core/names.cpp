// Paths, and other questions about names.
#include "core/names.h"

#include <algorithm>

namespace tensorctl {

std::string module_of(const std::string& name) {
  const std::size_t separator = name.find_last_of("./");
  return separator == std::string::npos ? "" : name.substr(0, separator);
}

std::string path_below(const std::string& parent, const std::string& rest) {
  return parent.empty() || rest.empty() ? parent + rest : parent + "." + rest;
}

std::optional<std::string> path_from(const std::string& parent, const std::string& path) {
  if (parent.empty() || path == parent) return path.substr(parent.size());
  return path.starts_with(parent + ".") ? std::optional(path.substr(parent.size() + 1)) : std::nullopt;
}

void ScaleFinder::notice(const Tensor& tensor) {
  const DTypeInfo& type = info(tensor.dtype);
  if (type.kind != DTypeKind::floating || type.block_bytes > type.block_elements) return;
  // Scales sit below the weight (w.scale), beside it (proj.weight_scale) or one module up (attn.k_scale).
  const std::string module = module_of(tensor.name);
  quantized_modules_.insert(tensor.name);
  quantized_modules_.insert(module);
  if (std::string outer = module_of(module); !outer.empty()) quantized_modules_.insert(std::move(outer));
}

bool ScaleFinder::is_scale(const std::string& name) const {
  if (quantized_modules_.empty()) return false;
  const std::string module = module_of(name);
  return name.find("scale", module.size()) != std::string::npos && quantized_modules_.contains(module);
}

}  // namespace tensorctl
