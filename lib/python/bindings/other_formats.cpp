// Saves Python's tensors in a format other than .tckpt.
#include <algorithm>

#include "python/bindings/bindings.h"
#include "tensorctl/convert.h"
#include "tensorctl/output_names.h"

namespace tensorctl::python {
namespace {

/// Two tensors whose viewed memory overlaps. Views of separate parts of one buffer do not count.
std::vector<std::string> find_overlap(const std::vector<Tensor>& tensors) {
  std::vector<std::pair<Bytes, const Tensor*>> views;
  for (const Tensor& tensor : tensors) {
    if (!tensor.storage) continue;
    const ByteRange range = tensor.viewed_range();
    if (const auto bytes = tensor.storage->find_mapped(range.begin, range.size())) views.emplace_back(*bytes, &tensor);
  }
  std::stable_sort(views.begin(), views.end(), [](const auto& left, const auto& right) {
    return std::less()(left.first.data(), right.first.data());
  });
  const auto first = std::adjacent_find(views.begin(), views.end(), [](const auto& left, const auto& right) {
    return std::less()(right.first.data(), std::to_address(left.first.end()));
  });
  if (first == views.end()) return {};
  return {first->second->name, std::next(first)->second->name};
}

/// A checkpoint on its way into a format that keeps all of it.
class Export {
 public:
  /// Throws Error: lossy, unsupported.
  Export(std::string format, std::vector<Tensor> tensors, nb::handle tree, nb::handle attributes, bool are_apart)
      : format_(std::move(format)) {
    checkpoint_.metadata = from_node(tree);
    checkpoint_.residue = residue_of(attributes);
    run_interruptibly([&] {
      checkpoint_.reserve(tensors.size());
      for (Tensor& tensor : tensors) {
        // Tensors that have one storage would count as tied.
        if (are_apart && tensor.storage) tensor.storage = slice_storage(tensor.storage, 0, tensor.storage->size());
        checkpoint_.add(std::move(tensor));
      }
      const std::vector<Loss> losses = losses_in_format(checkpoint_, format_);
      if (!losses.empty()) throw Error(ErrorCode::lossy, losses.front().detail);
    });
  }

  /// The number of tensors, the size of the output, the files that were made to stand alone, and the warnings.
  nb::tuple write(const std::string& path, nb::handle given) {
    const SaveOptions save = save_options_of(given);
    const ConvertOptions options{.format = format_,
                                 .save = {.overwrite = save.overwrite, .sync = save.sync, .threads = save.threads},
                                 .strict = true};
    ConvertReport report;
    run_interruptibly([&] { report = convert(std::exchange(checkpoint_, {}), path, options); });
    return nb::make_tuple(report.tensors, report.output_bytes, report.made_standalone, report.warnings);
  }

 private:
  std::string format_;
  Checkpoint checkpoint_;
};

}  // namespace

void bind_other_formats(nb::module_& module) {
  module.def("format_of_name",
             [](const std::string& path) { return std::string(find_output_format(path).value_or("")); });
  module.def("find_overlap", find_overlap);
  nb::class_<Export>(module, "Export")
      .def(nb::init<std::string, std::vector<Tensor>, nb::handle, nb::handle, bool>(), nb::arg(), nb::arg(),
           nb::arg().none(), nb::arg().none(), nb::arg())
      .def("write", &Export::write);
}

}  // namespace tensorctl::python
