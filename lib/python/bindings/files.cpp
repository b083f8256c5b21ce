// Opening and writing checkpoints from Python.
#include <algorithm>

#include "python/bindings/bindings.h"
#include "python/bindings/results.h"
#include "tensorctl/python_attributes.h"
#include "tensorctl/quantized.h"

namespace tensorctl::python {
namespace {

/// Unlike a Writer, it can be ended at once, whatever still refers to it.
struct OpenWriter {
  std::optional<Writer> writer;
  std::optional<DType> store_as;

  Writer& get() {
    if (!writer) refuse("this writer is closed");
    return *writer;
  }
};

Compression compression_named(const std::string& name) {
  if (name == "none") return Compression::none;
  if (name == "fast") return Compression::fast;
  if (name == "max") return Compression::max;
  refuse("compress is none, fast or max, not " + quote(name));
}

Opened open_checkpoint(const std::string& path, bool verify, bool map, nb::handle given) {
  LoadOptions options = load_options_of(given);
  options.verify = verify;
  options.map = map;
  Opened opened;
  options.mappings = opened.mappings;
  const bool dequantizes = nb::cast<nb::dict>(given).contains("dequantize") && option<bool>(given, "dequantize");
  run_interruptibly([&] {
    opened.checkpoint = load(path, options);
    if (dequantizes) opened.checkpoint = dequantize(std::move(opened.checkpoint));
  });
  return opened;
}

nb::list tensors_of(const Opened& opened) {
  nb::list tensors;
  for (const Tensor& tensor : opened.checkpoint.tensors()) tensors.append(nb::cast(tensor, nb::rv_policy::copy));
  return tensors;
}

void set_tree(OpenWriter& open, nb::handle tree, nb::handle attributes) {
  open.get().set_metadata(from_node(tree));
  if (!attributes.is_none()) open.get().set_residue(residue_of(attributes));
}

nb::list unread_parts(const Opened& opened) {
  nb::list parts;
  for (const Unread& part : opened.checkpoint.origin.unread)
    parts.append(nb::make_tuple(part.file, part.detail, part.byte_size));
  return parts;
}

void bind_writer(nb::module_& module) {
  nb::class_<OpenWriter>(module, "Writer")
      .def("__init__",
           [](OpenWriter* self, const std::string& path, nb::handle options) {
             const SaveOptions parsed = save_options_of(options);
             OpenWriter open{{}, parsed.store_as};
             run_interruptibly([&] { open.writer.emplace(path, parsed); });
             new (self) OpenWriter(std::move(open));
           })
      .def("set_tree", set_tree, nb::arg().none(), nb::arg().none())
      .def("write",
           [](OpenWriter& open, std::vector<Tensor> tensors) {
             run_interruptibly([&] {
               for (Tensor& tensor : tensors) open.get().add(std::move(tensor));
               open.get().flush();
             });
           })
      .def("commit",
           [](OpenWriter& open) {
             SaveReport report;
             run_interruptibly([&] { report = open.get().commit(); });
             return make_result("SaveResult", report, open.store_as);
           })
      .def("close", [](OpenWriter& open) { open.writer.reset(); });
}

}  // namespace

Residue residue_of(nb::handle attributes) {
  if (attributes.is_none()) return {};
  return pytorch::residue_of(std::get<Map>(from_node(attributes).data));
}

SaveOptions save_options_of(nb::handle options) {
  const auto store_as = option<std::optional<std::string>>(options, "store_as");
  return {.compression = compression_named(option<std::string>(options, "compress")),
          .store_as = store_as ? std::optional(dtype_named(*store_as)) : std::nullopt,
          .keep_precision = option<std::vector<std::string>>(options, "keep_precision"),
          .base = option<std::string>(options, "base"),
          .overwrite = option<bool>(options, "overwrite"),
          .sync = option<bool>(options, "sync"),
          .threads = option<unsigned>(options, "threads")};
}

LoadOptions load_options_of(nb::handle options) {
  LoadOptions result{.weights_file = option<std::string>(options, "weights_file"),
                     .moved_base = option<std::string>(options, "moved_base")};
  if (nb::cast<nb::dict>(options).contains("variant")) result.variant = option<std::string>(options, "variant");
  const nb::object limits = options["limits"];
  for (const nb::handle key : limits) {
    const std::string name = nb::str(key).c_str();
    const auto* limit =
        std::find_if(named_limits.begin(), named_limits.end(), [&](const auto& each) { return each.first == name; });
    if (limit == named_limits.end()) refuse("there is no limit " + quote(name));
    result.limits.*limit->second = std::min(
        option<std::optional<std::uint64_t>>(limits, name.c_str()).value_or(UINT64_MAX), no_limits.*limit->second);
  }
  return result;
}

void bind_files(nb::module_& module) {
  nb::class_<Opened>(module, "Checkpoint")
      .def_prop_ro("format", [](const Opened& opened) { return opened.checkpoint.origin.format; })
      .def("tensors", tensors_of)
      .def("unread", unread_parts)
      .def("describe",
           [](const Opened& opened) {
             InspectReport report;
             run_interruptibly([&] { report = inspect(opened.checkpoint); });
             return make_result("InspectResult", report);
           })
      .def("tree", [](const Opened& opened) { return to_node(opened.checkpoint.metadata); })
      .def("settings", [](const Opened& opened) { return to_node(without_tensors(opened.checkpoint.metadata)); })
      .def("attributes",
           [](const Opened& opened) { return to_node(pytorch::attributes_in(opened.checkpoint.residue)); });
  module.def("open", open_checkpoint);
  module.def(
      "key_text", [](nb::handle key) { return key_text(from_node(key)); }, nb::arg().none());
  module.def("check_save_options", [](nb::handle options) { static_cast<void>(save_options_of(options)); });
  bind_writer(module);
}

}  // namespace tensorctl::python
