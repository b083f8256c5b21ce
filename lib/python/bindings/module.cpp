#include <atomic>
#include <future>

#include "io/scan.h"
#include "python/bindings/bindings.h"
#include "tensorctl/progress.h"
#include "tensorctl/version.h"

namespace tensorctl::python {
namespace {

struct Cancelled : std::exception {};

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object raised =
        nb::module_::import_("tensorctl._errors")
            .attr("error_for")(static_cast<int>(error.code()), std::string(error.what()), error.file(), error.tensor());
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

}  // namespace

void run_interruptibly(const std::function<void()>& work, std::uint64_t byte_size) {
  if (byte_size <= 4 * chunk_bytes) {
    const nb::gil_scoped_release release;
    return work();
  }
  // Python runs signal handlers only on its main thread, so the caller's thread does nothing but look for them.
  std::atomic<bool> is_cancelled = false;
  std::future<void> done = std::async(std::launch::async, [&] {
    const ProgressObserver observer([&](const Progress& /*progress*/) {
      if (is_cancelled) throw Cancelled();
    });
    work();
  });
  const auto ends_soon = [&] {
    const nb::gil_scoped_release release;
    return done.wait_for(std::chrono::milliseconds(20)) == std::future_status::ready;
  };
  while (!ends_soon()) {
    if (PyErr_CheckSignals() == 0) continue;
    is_cancelled = true;
    {
      const nb::gil_scoped_release release;
      done.wait();
    }
    throw nb::python_error();
  }
  done.get();
}

}  // namespace tensorctl::python

NB_MODULE(_core, module) {  // NOLINT: the macro's expansion is nanobind's
  namespace python = tensorctl::python;
  nanobind::register_exception_translator(python::translate_error);
  // Objects that a user's globals still hold at exit are no leak.
  nanobind::set_leak_warnings(false);
  module.attr("version") = std::string(tensorctl::version());
  python::bind_tensors(module);
  python::bind_files(module);
  python::bind_operations(module);
  python::bind_rank_sets(module);
}
