// Random checkpoints go through every pair of formats that can hold them.
#include <map>

#include "support/fixtures.h"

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

class Generator {
 public:
  explicit Generator(std::uint64_t seed, bool makes_empty_tensors = true)
      : random_(seed), makes_empty_tensors_(makes_empty_tensors) {}

  std::int64_t below(std::int64_t bound) {
    return static_cast<std::int64_t>(random_() % static_cast<std::uint64_t>(bound));
  }
  bool one_in(std::int64_t count) { return below(count) == 0; }

  template <class T>
  const T& among(const std::vector<T>& items) {
    return items[random_() % items.size()];
  }

  /// Any bit patterns, in views of any kind, some of them on one buffer.
  Checkpoint tensors(const std::vector<DType>& dtypes) {
    Checkpoint checkpoint;
    for (std::int64_t buffers = 1 + below(4); buffers > 0; --buffers) {
      const DType dtype = among(dtypes);
      const std::int64_t count = one_in(6) ? 20'000 : 400;
      std::string bytes = random_bytes(byte_size(dtype, Shape{count}), one_in(3) ? 1 : random_());
      if (dtype == DType::boolean || one_in(4)) {
        for (char& byte : bytes) byte = static_cast<char>(byte & 1);
      }
      const Tensor whole = make_tensor("", dtype, {count}, one_in(2) ? mapped(bytes) : unmapped(bytes));
      for (std::int64_t views = 1 + below(3); views > 0; --views) {
        Tensor tensor = one_in(4) ? whole : view(whole);
        tensor.name =
            "layer" + std::to_string(checkpoint.tensors().size()) + among<std::string>({"", ".w", "/\xc3\xa9 b"});
        if (one_in(5)) checkpoint.add(tensor.tied_as(tensor.name + "_tied"));
        checkpoint.add(std::move(tensor));
      }
    }
    return checkpoint;
  }

  Value tree(int depth) {
    switch (below(depth == 0 ? 6 : 9)) {
      case 0: return {};
      case 1: return one_in(2);
      case 2: return static_cast<std::int64_t>(random_()) >> below(64);
      case 3: return static_cast<double>(below(1000) - 500) / 7;
      case 4: return word();
      case 5: return Blob{random_bytes(static_cast<std::size_t>(1 + below(5)), random_())};
      case 6: return List{trees(depth - 1)};
      case 7: return Tuple{trees(depth - 1)};
      default: {
        Map map;
        for (Value& value : trees(depth - 1))
          map.entries.push_back({one_in(2) ? Value(std::ssize(map.entries)) : Value(word()), std::move(value)});
        return map;
      }
    }
  }

  Graph graph(int depth) {
    Graph result{.name = word(), .inputs = {word()}};
    std::vector<std::string> edges = result.inputs;
    for (std::int64_t count = 1 + below(4); count > 0; --count) {
      Node node{among<std::string>({"Add", "Loop"}), {among(edges), among(edges)}, {word()}, word()};
      if (one_in(2)) node.attributes.push_back({word(), tree(2)});
      if (depth > 0 && one_in(2)) node.attributes.push_back({word(), {}, {graph(depth - 1)}});
      edges.push_back(node.outputs[0]);
      result.nodes.push_back(std::move(node));
    }
    result.outputs = {edges.back()};
    if (depth > 0 && one_in(3)) result.functions.push_back(graph(depth - 1));
    return result;
  }

 private:
  std::string word() { return "w" + std::to_string(words_++); }

  std::vector<Value> trees(int depth) {
    std::vector<Value> values;
    for (std::int64_t count = below(4); count > 0; --count) values.push_back(tree(depth));
    return values;
  }

  Tensor view(const Tensor& whole) {
    Shape shape;
    Shape strides;
    for (std::int64_t rank = below(4); rank > 0; --rank) {
      shape.push_back(makes_empty_tensors_ && one_in(20) ? 0 : 1 + below(4));
      strides.push_back(one_in(8) ? -below(12) : below(12));
    }
    if (element_count(shape) == 0) return {.dtype = whole.dtype, .shape = shape};
    return view_of(whole, "", shape, one_in(3) ? Shape() : strides, static_cast<std::uint64_t>(150 + below(100)));
  }

  std::mt19937_64 random_;
  bool makes_empty_tensors_;
  int words_ = 0;
};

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

}  // namespace
}  // namespace tensorctl::testing
