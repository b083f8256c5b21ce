// What the parts of the extension share. The package's Python code is its only user; _core.pyi describes it.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <functional>
#include <memory>
#include <string>

#include "tensorctl/error.h"
#include "tensorctl/load.h"
#include "tensorctl/rank_set_index.h"
#include "tensorctl/selection.h"
#include "tensorctl/text.h"
#include "tensorctl/transfer.h"
#include "tensorctl/writer.h"

/// Names and paths are not always UTF-8. Unlike nanobind's own caster, this carries the other bytes as os.fsdecode
/// does.
template <>
struct nanobind::detail::type_caster<std::string> {
  NB_TYPE_CASTER(std::string, const_name("str"))

  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    const object encoded = steal(PyUnicode_AsEncodedString(source.ptr(), "utf-8", "surrogateescape"));
    if (!encoded.is_valid()) {
      PyErr_Clear();
      return false;
    }
    value.assign(PyBytes_AsString(encoded.ptr()), static_cast<std::size_t>(PyBytes_Size(encoded.ptr())));
    return true;
  }

  static handle from_cpp(const std::string& text, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape");
  }
};

namespace tensorctl::python {

namespace nb = nanobind;

/// A checkpoint with the mappings behind its tensors.
struct Opened {
  Checkpoint checkpoint;
  std::shared_ptr<Mappings> mappings = make_mappings();
};

[[noreturn]] inline void refuse(std::string detail) { throw Error(ErrorCode::invalid_argument, std::move(detail)); }

/// Runs `work` without the GIL. A signal handler that raises, as Ctrl-C does, cancels it. Work on few bytes just runs.
void run_interruptibly(const std::function<void()>& work, std::uint64_t byte_size = UINT64_MAX);

/// Lets the process end while other threads are still inside the package.
void prepare_for_exit(nb::module_& module);

/// Blocks until the process ends.
[[noreturn]] void park_thread();

/// For a call that may wait for the GIL. Before 3.14, an interpreter that is shutting down ends such a thread with
/// pthread_exit(), whose unwinding would run our destructors without the GIL and abort at the first noexcept function.
template <class Call>
decltype(auto) in_python(const Call& call) {
  try {
    return call();
  } catch (const std::exception&) {
    throw;
  } catch (...) {
    park_thread();
  }
}

/// A metadata tree as the nodes that _core.pyi describes.
[[nodiscard]] nb::object to_node(const Value& value);
[[nodiscard]] Value from_node(nb::handle node);

/// What is set on the OrderedDicts of a tree, as the PyTorch reader keeps it. Empty for None.
[[nodiscard]] Residue residue_of(nb::handle attributes);

[[nodiscard]] rank_set::SetIndex set_index_of(nb::handle files, nb::handle entries);
[[nodiscard]] DType dtype_named(const std::string& name);
[[nodiscard]] Selection selection_of(nb::handle options);
[[nodiscard]] SaveOptions save_options_of(nb::handle options);
[[nodiscard]] LoadOptions load_options_of(nb::handle options);

/// A keyword argument that Python has gathered in a dict.
template <class T>
[[nodiscard]] T option(nb::handle options, const char* name) {
  const nb::object given = options[name];
  T value{};
  if (!nb::try_cast(given, value)) {
    throw nb::type_error((std::string(name) + " cannot be " + nb::repr(given).c_str()).c_str());
  }
  return value;
}

[[nodiscard]] inline std::byte* memory_at(std::uintptr_t address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr): frameworks give addresses
}
/// The library may let go of it on any thread.
[[nodiscard]] std::shared_ptr<const void> keep_alive(nb::handle owner);
[[nodiscard]] std::uint64_t total_bytes(const std::vector<Tensor>& tensors);

template <class T>
[[nodiscard]] nb::capsule capsule_of(T held) {
  return {new T(std::move(held)), [](void* pointer) noexcept { delete static_cast<T*>(pointer); }};
}

void bind_devices(nb::module_& module);
void bind_tensors(nb::module_& module);
void bind_files(nb::module_& module);
void bind_other_formats(nb::module_& module);
void bind_operations(nb::module_& module);
void bind_rank_sets(nb::module_& module);
void bind_runs(nb::module_& module);

}  // namespace tensorctl::python
