// Random checkpoints go through every pair of formats that can hold them.
#include <cmath>
#include <map>

#include "support/fixtures.h"
#include "trust/generator.h"

namespace tensorctl::testing {
namespace {

struct Holder {
  std::string extension;
  /// Those that are drawn for it.
  std::vector<DType> dtypes;
  bool keeps_sharing = false;
  bool keeps_metadata = false;
  bool can_shard = false;
};

std::vector<Holder> holders() {
  using enum DType;
  return {
      {".tckpt", {f64, f32, f16, bf16, f8_e4m3, i64, i32, i16, i8, u8, u16, u32, u64, boolean, c64, c128}, true, true},
      {".pt", {f64, f32, f16, bf16, f8_e4m3, i64, i32, i16, i8, u8, u16, u32, u64, boolean, c64, c128}, true, true},
      {".safetensors",
       {f64, f32, f16, bf16, f8_e4m3, i64, i32, i16, i8, u8, u16, u32, u64, boolean, c64},
       false,
       false,
       true},
      {".npz", {f64, f32, f16, i64, i32, i16, i8, u8, u16, u32, u64, boolean, c64, c128}},
      {".gguf", {f64, f32, f16, bf16, i64, i32, i16, i8}, false, false, true},
      {".onnx", {f64, f32, f16, bf16, f8_e4m3, i64, i32, i16, i8, u8, u16, u32, u64, boolean, c64, c128}},
      {".index", {f64, f32, f16, bf16, i64, i32, i16, i8, u8, u16, u32, u64, boolean, c64, c128}}};
}

/// For each name, the first name that shares memory with it.
std::map<std::string, std::string> sharing_in(const Checkpoint& checkpoint) {
  std::map<std::string, const Storage*> storages;
  for (const Tensor& tensor : checkpoint.tensors()) storages[tensor.name] = tensor.storage.get();
  std::map<const Storage*, std::string> first;
  std::map<std::string, std::string> sharing;
  for (const auto& [name, storage] : storages)
    sharing[name] = storage == nullptr ? name : first.try_emplace(storage, name).first->second;
  return sharing;
}

bool reports(const ConvertReport& report, LossKind kind) {
  return std::any_of(report.losses.begin(), report.losses.end(), [&](const Loss& loss) { return loss.kind == kind; });
}

/// Writes with random options, and checks that the values came back and that nothing else went unreported.
Checkpoint pass_through(const Checkpoint& input, const Holder& holder, const TemporaryFolder& folder,
                        Generator& random) {
  ConvertOptions options{.save = {.threads = random.one_in(2) ? 1U : 3U}, .check = random.one_in(2)};
  if (holder.extension == ".tckpt") options.save.compression = static_cast<Compression>(random.below(3));
  if (holder.can_shard && random.one_in(2)) options.shard_bytes = 1000;
  const ConvertReport report = write_as(input, folder / ("m" + holder.extension), options);
  const std::vector<std::string> names = folder.names();
  const fs::path path = folder / (holder.extension == ".gguf"    ? names.front()
                                  : holder.extension == ".index" ? "m.index"
                                                                 : names.back());
  Checkpoint output = load(path, {.map = random.one_in(2)});

  REQUIRE(output.tensors().size() == input.tensors().size());
  for (const Tensor& expected : input.tensors()) {
    INFO("tensor ", expected.name);
    const Tensor& found = output.at(expected.name);
    CHECK(found.dtype == expected.dtype);
    CHECK(found.shape == expected.shape);
    CHECK((bytes_of(found) == bytes_of(expected)));
  }
  const bool has_same_sharing = sharing_in(output) == sharing_in(input);
  CHECK((has_same_sharing || reports(report, LossKind::sharing)));
  const auto runs_backwards = [](const Tensor& tensor) {
    return std::any_of(tensor.strides.begin(), tensor.strides.end(), [](std::int64_t stride) { return stride < 0; });
  };
  if (holder.keeps_sharing && std::none_of(input.tensors().begin(), input.tensors().end(), runs_backwards))
    CHECK(has_same_sharing);
  return output;
}

TEST_CASE("properties: values, views, sharing and metadata survive every pair of formats") {
  std::uint64_t seed = 0;
  for (const Holder& first : holders()) {
    for (const Holder& second : holders()) {
      std::vector<DType> dtypes = first.dtypes;
      std::erase_if(dtypes,
                    [&](DType dtype) { return std::count(second.dtypes.begin(), second.dtypes.end(), dtype) == 0; });
      for (int round = 0; round < 8; ++round) {
        ++seed;
        INFO(first.extension, " to ", second.extension, ", seed ", seed);
        Generator random(seed, first.extension != ".gguf" && second.extension != ".gguf");
        Checkpoint original = random.tensors(dtypes);
        for (const Tensor& tensor : original.tensors()) original.metadata.set(tensor.name, TensorRef{tensor.name});
        original.metadata.set("settings", random.tree(3));
        const TemporaryFolder one;
        const TemporaryFolder two;
        Checkpoint between = pass_through(original, first, one, random);
        between.origin.folder.clear();
        const Checkpoint result = pass_through(between, second, two, random);
        if (!first.keeps_metadata || !second.keeps_metadata) continue;
        REQUIRE(result.metadata.find("settings") != nullptr);
        CHECK(*result.metadata.find("settings") == *original.metadata.find("settings"));
      }
    }
  }
}

TEST_CASE("properties: a random checkpoint with a graph is the same after .tckpt, alone or on a base") {
  std::size_t incremental = 0;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    Generator random(seed);
    Checkpoint original = random.tensors(holders().front().dtypes);
    original.metadata = random.tree(4);
    original.graph = random.graph(3);
    const TemporaryFolder folder;
    const fs::path base = folder / (seed % 2 == 0 ? "base.tckpt" : "base.pt");
    write_as(original, base);
    for (const fs::path& chosen : {fs::path(), base}) {
      const SaveOptions options{.compression = static_cast<Compression>(seed % 3), .base = chosen, .sync = false};
      if (!save(original, folder / "m.tckpt", options).base.empty()) ++incremental;
      check_same(load(folder / "m.tckpt"), original);
    }
  }
  CHECK(incremental >= 20);
}

TEST_CASE("properties: a lone view survives .npy") {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    Generator random(seed);
    const Tensor expected = random.tensors(holders().at(3).dtypes).tensors().back();
    const TemporaryFolder folder;
    write_as(checkpoint_of({expected}), folder / "m.npy", {.check = random.one_in(2)});
    const Tensor found = load(folder / "m.npy").tensors().front();
    CHECK((found.dtype == expected.dtype && found.shape == expected.shape && bytes_of(found) == bytes_of(expected)));
  }
}

/// Only a module tree can be written as BigDL, so its tensors get random values and views of their own shape.
TEST_CASE("properties: the tensors of a BigDL model survive with their sharing, directly and through .tckpt") {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    Generator random(seed);
    Checkpoint model = load(fixture(seed % 2 == 0 ? "bigdl/sequential.bigdl" : "bigdl/graph.bigdl"));
    const std::vector buffers = {unmapped(random_bytes(4000, seed)), mapped(random_bytes(4000, seed + 100))};
    for (Tensor& tensor : model.take_tensors()) {
      if (tensor.dtype == DType::f32 && tensor.storage) {
        tensor.storage = random.one_in(3) ? unmapped(random_bytes(4000, seed + 200)) : random.among(buffers);
        tensor.byte_offset = static_cast<std::uint64_t>(4 * random.below(100));
        tensor.strides.resize(random.one_in(2) ? 0 : tensor.shape.size());
        for (std::int64_t& stride : tensor.strides) stride = random.below(20);
      }
      model.add(std::move(tensor));
    }
    const TemporaryFolder folder;
    const Checkpoint found =
        pass_through(random.one_in(2) ? model : through_native(model), {".bigdl", {}, true}, folder, random);
    CHECK(diff(found, model).graph_changes.empty());
  }
}

TEST_CASE("properties: the nodes, edges and nested graphs of a random graph survive ONNX") {
  const auto keep_what_onnx_holds = [](const auto& self, Graph& graph) -> void {
    graph.functions.clear();
    for (Node& node : graph.nodes) {
      for (Attribute& attribute : node.attributes) {
        if (attribute.graphs.empty()) attribute.value = List{{std::ssize(attribute.name), -1}};
        for (Graph& nested : attribute.graphs) self(self, nested);
      }
    }
  };
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    CAPTURE(seed);
    Generator random(seed);
    Checkpoint original = random.tensors({DType::f32, DType::i64});
    keep_what_onnx_holds(keep_what_onnx_holds, original.graph.emplace(random.graph(3)));
    // Only a graph that says it has ONNX's operators is written.
    const Checkpoint model = load(fixture("onnx/typed_fields.onnx"));
    original.residue = model.residue;
    original.graph->residue = model.graph->residue;
    const TemporaryFolder folder;
    const Checkpoint found = pass_through(original, holders().at(5), folder, random);
    REQUIRE(found.graph);
    for (const std::string& change : diff(original, found).graph_changes) FAIL_CHECK(change);
  }
}

/// Rounds to `bits` significant bits, ties to even, without the library's kernels. For normal values.
float rounded_to(float value, int bits) {
  int exponent = 0;
  const float fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(std::ldexp(fraction, bits)), exponent - bits);
}

TEST_CASE("properties: --cast and --store-as round each float once, in every format, and keep ties") {
  std::uint64_t seed = 0;
  for (const Holder& holder : holders()) {
    for (int round = 0; round < (holder.extension == ".tckpt" ? 40 : 8); ++round) {
      INFO(holder.extension, ", seed ", ++seed);
      Generator random(seed, false);
      Checkpoint original = random.tensors({DType::f32, DType::f32, DType::i32});
      std::map<StoragePtr, StoragePtr> in_range;
      for (Tensor& tensor : original.take_tensors()) {
        std::vector<float> values = random_weights(tensor.storage->size() / sizeof(float), seed);
        for (float& value : values) value += std::copysign(0.001F, value);
        tensor.storage = in_range.try_emplace(tensor.storage, make_storage(std::move(values))).first->second;
        original.add(std::move(tensor));
      }
      const DType dtype = holder.extension == ".npz" || random.one_in(2) ? DType::f16 : DType::bf16;
      const bool stores = holder.extension == ".tckpt" && random.one_in(2);
      ConvertOptions options{.check = random.one_in(2)};
      (stores ? options.save.store_as : options.cast) = dtype;
      if (holder.extension == ".tckpt") options.save.compression = static_cast<Compression>(random.below(3));
      const TemporaryFolder folder;
      const ConvertReport report = write_as(original, folder / ("m" + holder.extension), options);
      const Checkpoint output = load(report.entry);

      for (const Tensor& before : original.tensors()) {
        const Tensor& after = output.at(before.name);
        // GGUF's vectors stay f32, and so do the tensors that share their memory.
        const bool is_kept_in_gguf =
            holder.extension == ".gguf" &&
            std::any_of(original.tensors().begin(), original.tensors().end(), [&](const Tensor& other) {
              return other.shape.size() <= 1 && other.dtype == DType::f32 && other.storage == before.storage;
            });
        const bool is_kept =
            before.dtype != DType::f32 || is_kept_in_gguf || (stores && !after.storage->encoding().stored_dtype);
        CHECK(after.dtype == (is_kept || stores ? before.dtype : dtype));
        CHECK((before.dtype != DType::f32 ||
               is_kept == std::any_of(report.kept.begin(), report.kept.end(),
                                      [&](const KeptTensor& kept) { return kept.name == before.name; })));
        if (is_kept) {
          CHECK((bytes_of(after) == bytes_of(before)));
          continue;
        }
        std::vector<float> expected = read_values<float>(before);
        for (float& value : expected) value = rounded_to(value, dtype == DType::f16 ? 11 : 8);
        CHECK((read_values<float>(cast(after, DType::f32)) == expected));
      }
      if (holder.extension == ".tckpt") CHECK(sharing_in(output) == sharing_in(original));
    }
  }
}

}  // namespace
}  // namespace tensorctl::testing
