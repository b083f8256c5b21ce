// Reading into memory that a framework owns, on the host or on GPUs, and taking tensors from GPUs.
#include <map>

#include "python/bindings/bindings.h"
#include "tensorctl/follower.h"

namespace tensorctl::python {
namespace {

cuda::Queue queue_from(nb::handle given) {
  return {nb::cast<int>(given[0]), memory_at(nb::cast<std::uintptr_t>(given[1]))};
}

/// The memory of each tensor: an address, on the host or behind a queue.
struct Destinations {
  struct Place {
    std::uintptr_t address = 0;
    std::optional<int> device{};
  };

  explicit Destinations(nb::handle given) {
    for (const nb::handle each : given) {
      Place& place = places.emplace_back(Place{nb::cast<std::uintptr_t>(each[0])});
      if (each[1].is_none()) continue;
      const cuda::Queue queue = queue_from(each[1]);
      place.device = queue.device;
      queues[queue.device] = queue;
    }
  }

  std::vector<Place> places;
  std::map<int, cuda::Queue> queues;
};

class RoutedTarget final : public TransferTarget {
 public:
  /// Calls `work` with a target, and returns once all that it wrote has arrived.
  static void run(const Destinations& destinations, const std::function<void(TransferTarget&)>& work) {
    RoutedTarget target(destinations);
    work(target);
    for (auto& entry : target.uploads_) entry.second.finish();
  }

  [[nodiscard]] MutableBytes buffer_for(std::size_t tensor, std::uint64_t offset, std::size_t byte_size) override {
    const auto& [address, device] = places_.at(tensor);
    return device ? uploads_.at(*device).buffer_for(address + offset, byte_size)
                  : MutableBytes(memory_at(address + offset), byte_size);
  }

  void take(std::size_t tensor, std::uint64_t /*offset*/, Bytes /*piece*/) override {
    if (const std::optional<int> device = places_[tensor].device) uploads_.at(*device).send();
  }

 private:
  explicit RoutedTarget(const Destinations& destinations) : places_(destinations.places) {
    for (const auto& [device, queue] : destinations.queues) uploads_.try_emplace(device, queue);
  }

  const std::vector<Destinations::Place>& places_;
  std::map<int, cuda::Upload> uploads_;
};

void read_into_places(const std::vector<Tensor>& tensors, nb::handle places, unsigned threads) {
  const Destinations destinations(places);
  run_interruptibly(
      [&] { RoutedTarget::run(destinations, [&](TransferTarget& target) { transfer(tensors, target, threads); }); },
      destinations.queues.empty() ? total_bytes(tensors) : UINT64_MAX);
}

Tensor tensor_of_bytes(StoragePtr storage) {
  const auto byte_size = static_cast<std::int64_t>(storage->size());
  return {.dtype = DType::u8, .shape = {byte_size}, .storage = std::move(storage)};
}

std::vector<Tensor> download_ranges(nb::handle queue, nb::handle given) {
  std::vector<cuda::Range> ranges;
  for (const nb::handle range : given)
    ranges.push_back({nb::cast<cuda::Address>(range[0]), nb::cast<std::uint64_t>(range[1])});
  const cuda::Queue parsed = queue_from(queue);
  cuda::Download download;
  run_interruptibly([&] { download = cuda::download(parsed, ranges); });
  std::vector<Tensor> copies;
  copies.reserve(download.copies.size());
  for (const Bytes copy : download.copies) copies.push_back(tensor_of_bytes(borrow_storage(copy, download.owner)));
  return copies;
}

nb::tuple report_tuple(const FollowReport& report) {
  return nb::make_tuple(report.changed, report.base_bytes_held, report.base_bytes_read);
}

void bind_follower(nb::module_& module) {
  nb::class_<Follower>(module, "Follower")
      .def("__init__",
           [](Follower* self, std::vector<Tensor> weights, std::string prefix, unsigned threads) {
             new (self) Follower(std::move(weights), {.prefix = std::move(prefix), .threads = threads});
           })
      .def("prepare",
           [](Follower& follower, const std::string& path) {
             FollowReport report;
             run_interruptibly([&] { report = follower.prepare(path); });
             return report_tuple(report);
           })
      .def("apply",
           [](Follower& follower, nb::handle places) {
             const Destinations destinations(places);
             run_interruptibly(
                 [&] { RoutedTarget::run(destinations, [&](TransferTarget& target) { follower.apply(target); }); });
           })
      .def("update", [](Follower& follower, const std::string& path, nb::handle places) {
        const Destinations destinations(places);
        FollowReport report;
        run_interruptibly([&] {
          RoutedTarget::run(destinations, [&](TransferTarget& target) { report = follower.update(path, target); });
        });
        return report_tuple(report);
      });
}

}  // namespace

void bind_devices(nb::module_& module) {
  module.def("read_into", read_into_places);
  module.def("device_bytes", [](int device, cuda::Address address, std::uint64_t byte_size, nb::handle owner) {
    return tensor_of_bytes(cuda::borrow_storage(device, {address, byte_size}, keep_alive(owner)));
  });
  module.def("download", download_ranges);
  module.def("synchronize", [](nb::handle queue) {
    const cuda::Queue parsed = queue_from(queue);
    run_interruptibly([&] { cuda::synchronize(parsed); });
  });
  module.def("release_pinned_memory", [] { run_interruptibly(cuda::release_memory); });
  bind_follower(module);
}

}  // namespace tensorctl::python
