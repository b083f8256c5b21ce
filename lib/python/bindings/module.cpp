// The extension's entry point, and its errors as Python's exceptions.
#include "python/bindings/bindings.h"
#include "tensorctl/version.h"

namespace tensorctl::python {
namespace {

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    in_python([&] {
      const nb::object raised =
          nb::module_::import_("tensorctl._errors")
              .attr("error_for")(
                  static_cast<int>(error.code()),
                  std::string(error.what()) + (error.remedy() == Remedy::rename && !error.remedy_value().empty()
                                                   ? "; this lines them up: " + printable(error.remedy_value())
                                                   : ""),
                  error.file(), error.tensor(), error.error_number(), static_cast<int>(error.remedy()),
                  std::string(error.remedy_value()));
      PyErr_SetObject(raised.type().ptr(), raised.ptr());
    });
  }
}

}  // namespace
}  // namespace tensorctl::python

NB_MODULE(_core, module) {  // NOLINT: the macro's expansion is nanobind's
  namespace python = tensorctl::python;
  nanobind::register_exception_translator(python::translate_error);
  // Objects that a user's globals still hold at exit are no leak.
  nanobind::set_leak_warnings(false);
  module.attr("version") = std::string(tensorctl::version());
  python::prepare_for_exit(module);
  python::bind_tensors(module);
  python::bind_devices(module);
  python::bind_files(module);
  python::bind_other_formats(module);
  python::bind_operations(module);
  python::bind_rank_sets(module);
  python::bind_runs(module);
}
