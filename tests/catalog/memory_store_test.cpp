// Every format works on a store that is not the disk, and asks no more of it than it must.
#include "io/memory/memory_store.h"

#include "catalog/open.h"
#include "core/storages.h"
#include "ops/convert/conversion.h"
#include "support/fixtures.h"

namespace tensorctl::testing {
namespace {

std::shared_ptr<MemoryStore> store_with(const fs::path& folder) {
  auto store = std::make_shared<MemoryStore>();
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) store->put(entry.path().lexically_relative(folder), storage_of(read_file(entry)));
  }
  return store;
}

Checkpoint layers(std::size_t count, std::size_t elements) {
  Checkpoint model;
  for (std::size_t layer = 0; layer < count; ++layer) {
    model.add(make_tensor("w" + std::to_string(layer), {2, static_cast<std::int64_t>(elements / 2)},
                          random_weights(elements, layer)));
  }
  return model;
}

TEST_CASE("memory store: every fixture opens as it does on disk") {
  const fs::path root = fixture("");
  const auto store = store_with(root);
  std::set<std::string> formats;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root)) {
    const fs::path key = entry.path().lexically_relative(root);
    if (*key.begin() == "fuzz") continue;
    INFO(key.string());
    const std::optional<Checkpoint> on_disk = unless_refused([&] { return load(entry.path()); });
    const std::optional<Checkpoint> in_memory = unless_refused([&] { return load(store->at(key)); });
    REQUIRE(on_disk.has_value() == in_memory.has_value());
    if (!on_disk || !in_memory) continue;
    check_same(*in_memory, *on_disk);
    CHECK(in_memory->origin.files.size() == on_disk->origin.files.size());
    for (const SourceFile& file : in_memory->origin.files) CHECK(file.store == store);
    formats.insert(in_memory->origin.format);
  }
  CHECK(formats == std::set<std::string>{"bigdl", "deepspeed", "flax", "gguf", "hdf5", "joblib", "keras", "npz", "onnx",
                                         "orbax", "paddle", "pt2", "pytorch", "tckpt", "tcset", "tensorflow",
                                         "tflite"});
}

TEST_CASE("memory store: every format is written there, and opens without reading its weights") {
  for (const std::string_view format : output_formats()) {
    INFO(format);
    const auto store = std::make_shared<MemoryStore>();
    const Checkpoint model =
        format == "bigdl" ? load(fixture("bigdl/graph.bigdl")) : layers(format == "npy" ? 1 : 3, 1 << 19);
    convert(model, store->at("model/"), {.format = std::string(format), .check = true});
    store->counts().bytes_read = 0;
    const Checkpoint copy = load(store->at("model"));
    CHECK(store->counts().bytes_read < 1 << 20);
    CHECK(copy.origin.format == format);
    CHECK(diff(copy, model, {.match = Match::content}).tensors.empty());
  }
}

TEST_CASE("memory store: shards are found beside their index") {
  const auto store = std::make_shared<MemoryStore>();
  convert(layers(3, 1000), store->at("model/"), {.shard_bytes = 5000});
  CHECK(store->at("model").list().size() == 4);
  CHECK(diff(load(store->at("model")), layers(3, 1000)).equal);
}

TEST_CASE("memory store: a cast reads its input once, and announces what it reads") {
  const auto store = std::make_shared<MemoryStore>();
  const Checkpoint model = layers(3, 1'500'000);
  for (const char* input : {"in.safetensors", "in.tckpt", "in.pt"}) {
    const std::uint64_t file_bytes = convert(model, store->at(input)).output_bytes;
    for (const char* output : {"out.safetensors", "out.tckpt", "out.pt"}) {
      INFO(std::string(input), " to ", std::string(output));
      const Checkpoint opened = load(store->at(input));
      store->counts().bytes_read = 0;
      store->counts().bytes_announced = 0;
      const ConvertReport report = convert(opened, store->at(output), {.save = {}, .cast = DType::bf16});
      // The native writer first looks at the start of each tensor for equal bytes, which takes a chunk of a .tckpt.
      const bool takes_chunks = contains(input, ".tckpt") && contains(output, ".tckpt");
      CHECK(store->counts().bytes_read <= file_bytes + (takes_chunks ? 3 << 20 : 0) + (1 << 18));
      CHECK(store->counts().bytes_announced >= file_bytes - file_bytes / 20);
      const DiffReport measured = diff(load(store->at(output)), model, {.tolerance = Tolerance{1, 0}});
      CHECK(report.cast_rounding.max_abs == measured.matching_max_abs);
      CHECK(report.cast_rounding.relative_l2 == doctest::Approx(measured.relative_l2).scale(0).epsilon(1e-4));
    }
  }
}

}  // namespace
}  // namespace tensorctl::testing
