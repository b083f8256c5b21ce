// The C functions for TensorResources.
#include "c_api/boundary.h"
#include "reader/adoption.h"
#include "tensorctl/tensor_resources.h"

struct tensorctl_resources {  // NOLINT(readability-identifier-naming)
  tensorctl::TensorResources resources;
};

namespace tensorctl::c_api {
namespace {

TensorResources& resources_of(tensorctl_resources* handle) { return required(handle, "resources")->resources; }

TensorView view_from_c(const tensorctl_view& view) {
  return {dtype_from_c(view.dtype),
          {view.rank == 0 ? nullptr : required(view.shape, "shape"), view.rank},
          bytes_from_c(view.data, view.byte_size, "data")};
}

template <class Managed>
tensorctl_status adopt_managed(tensorctl_resources* resources, Managed* output, tensorctl_view* adopted,
                               tensorctl_error* error) {
  return guarded(error, [&] {
    embedded::Adoption until_checked = embedded::adoption_of(output);
    TensorResources& owner = resources_of(resources);
    required(adopted, "adopted");
    until_checked.pass_on();
    *adopted = to_c(owner.adopt_output(output));
  });
}

}  // namespace
}  // namespace tensorctl::c_api

using namespace tensorctl;
using namespace tensorctl::c_api;

tensorctl_status tensorctl_resources_create(uint64_t budget_bytes, tensorctl_resources** resources,
                                            tensorctl_error* error) {
  return make_handle(resources, error, [&] { return new tensorctl_resources{TensorResources(budget_bytes)}; });
}

void tensorctl_resources_free(tensorctl_resources* resources) { delete resources; }

tensorctl_status tensorctl_resources_make_buffer(tensorctl_resources* resources, tensorctl_dtype dtype, uint64_t count,
                                                 void** buffer, tensorctl_error* error) {
  return make_handle(buffer, error,
                     [&] { return resources_of(resources).make_buffer(dtype_from_c(dtype), count).data(); });
}

tensorctl_status tensorctl_resources_make_tensor(tensorctl_resources* resources, const tensorctl_view* wanted,
                                                 tensorctl_view* tensor, tensorctl_error* error) {
  return guarded(error, [&] {
    const TensorView view = view_from_c(*required(wanted, "wanted"));
    // Nothing is written to it, and it is handed back as const.
    const MutableBytes buffer(const_cast<std::byte*>(view.bytes.data()), view.bytes.size());
    *required(tensor, "tensor") = to_c(resources_of(resources).make_tensor(view.dtype, view.shape, buffer).view());
  });
}

tensorctl_status tensorctl_resources_adopt(tensorctl_resources* resources, const tensorctl_view* output,
                                           void (*release)(void* context), void* context, tensorctl_view* adopted,
                                           tensorctl_error* error) {
  return guarded(error, [&] {
    embedded::Adoption until_checked(release, context);
    TensorResources& owner = resources_of(resources);
    const TensorView view = view_from_c(*required(output, "output"));
    required(adopted, "adopted");
    until_checked.pass_on();
    *adopted = to_c(owner.adopt_output(view.dtype, view.shape, view.bytes, release, context));
  });
}

tensorctl_status tensorctl_resources_adopt_dlpack(tensorctl_resources* resources, DLManagedTensorVersioned* output,
                                                  tensorctl_view* adopted, tensorctl_error* error) {
  return adopt_managed(resources, output, adopted, error);
}

tensorctl_status tensorctl_resources_adopt_legacy_dlpack(tensorctl_resources* resources, DLManagedTensor* output,
                                                         tensorctl_view* adopted, tensorctl_error* error) {
  return adopt_managed(resources, output, adopted, error);
}

void tensorctl_resources_clear_tensors(tensorctl_resources* resources) {
  if (resources != nullptr) resources->resources.clear_tensors();
}

void tensorctl_resources_clear_outputs(tensorctl_resources* resources) {
  if (resources != nullptr) resources->resources.clear_outputs();
}

void tensorctl_resources_trim(tensorctl_resources* resources) {
  if (resources != nullptr) resources->resources.trim();
}

uint64_t tensorctl_resources_live_bytes(const tensorctl_resources* resources) {
  return resources == nullptr ? 0 : resources->resources.live_bytes();
}

uint64_t tensorctl_resources_reserved_bytes(const tensorctl_resources* resources) {
  return resources == nullptr ? 0 : resources->resources.reserved_bytes();
}
