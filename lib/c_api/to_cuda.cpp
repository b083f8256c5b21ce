// Reading to a GPU from C. Only an app that calls this links the code for it.
#include "c_api/requests.h"
#include "tensorctl/cuda.h"

using namespace tensorctl;
using namespace tensorctl::c_api;

tensorctl_status tensorctl_read_many_to_cuda(const tensorctl_reader* reader, const tensorctl_request* requests,
                                             size_t count, int32_t device, void* stream, tensorctl_error* error) {
  return guarded(error, [&] {
    const std::vector<ReadRequest> asked = read_requests(requests, count);
    std::vector<cuda::Address> addresses(count);
    for (std::size_t index = 0; index < count; ++index) {
      const MutableBytes into = buffer_from_c(requests[index].into, requests[index].byte_size);
      const std::uint64_t needed = reader_of(reader).byte_size(asked[index].name, asked[index].options);
      if (needed != into.size())
        fail(ErrorCode::invalid_argument, "{} needs {} bytes, not {}", quote(asked[index].name), needed, into.size());
      addresses[index] = reinterpret_cast<std::uintptr_t>(into.data());
    }
    DeviceTarget target({device, stream}, std::move(addresses));
    reader_of(reader).read_many(asked, target);
    target.finish();
  });
}

void tensorctl_release_cuda_memory() { cuda::release_memory(); }
