// What the reader opens besides one file of ours: folders, shards, GGUF, and every golden file.
#include <nlohmann/json.hpp>

#include "codec/checksum.h"
#include "reader/support/model.h"
#include "tensorctl/reader.h"

namespace tensorctl::testing {
namespace {

std::string one_float_file(const std::string& name, float value) {
  return safetensors_file(R"({")" + name + R"(":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}})",
                          raw<float>({value}));
}

float first_float(const fs::path& path, std::string_view name) {
  const TensorData data = Reader::open(path).get(name);
  return data.values<float>()[0];
}

TEST_CASE("reader: a sharded model opens by its folder or its index, without a copy") {
  for (const fs::path& path : {sharded_path(), sharded_path() / "model.safetensors.index.json"}) {
    for (const bool map : {true, false}) {
      const Reader reader = Reader::open(path, {.map = map});
      CHECK(reader.checkpoint().origin.files.size() > 1);
      CHECK(reader.checkpoint().tensors().size() == model().tensors().size());
      for (const Tensor& tensor : model().tensors()) {
        const TensorData data = reader.get(tensor.name);
        CHECK(data.is_zero_copy() == map);
        reader.release(tensor.name);
        CHECK((text_in(data.bytes()) == bytes_of(tensor)));
      }
    }
  }
}

TEST_CASE("reader: shards may be .tckpt files, and a bad set says what is wrong") {
  const TemporaryFolder folder;
  const auto open_with = [&](const std::string& shard) {
    write_file(folder / "set/model.safetensors.index.json",
               nlohmann::json{{"weight_map", {{"a", "a.safetensors"}, {"bias", shard}}}}.dump());
    return first_float(folder / "set", "bias");
  };
  write_file(folder / "set/a.safetensors", one_float_file("a", 1));
  write_file(folder / "set/c.safetensors", one_float_file("c", 1));
  write_file(folder / "set/cut.safetensors", one_float_file("bias", 1).substr(0, 20));
  write_file(folder / "outside.safetensors", one_float_file("bias", 1));
  fs::copy_file(model_path("features_compressed"), folder / "set/b.tckpt");
  CHECK(open_with("b.tckpt") == 1);
  check_error(ErrorCode::not_found, "its shard \"gone\" is missing", [&] { open_with("gone"); });
  check_error(ErrorCode::corrupt, "which does not contain it", [&] { open_with("c.safetensors"); });
  check_error(ErrorCode::corrupt, "cut.safetensors", [&] { open_with("cut.safetensors"); });
  check_error(ErrorCode::unsupported, "another format", [&] { open_with("model.safetensors.index.json"); });
  std::vector<std::string> escapes = {"../outside.safetensors", (folder / "outside.safetensors").string(), "/a"};
#ifdef _WIN32
  escapes.insert(escapes.end(), {R"(..\outside.safetensors)", "C:a.safetensors", R"(\a)"});
#endif
  for (const std::string& escape : escapes)
    check_error(ErrorCode::corrupt, "leads outside the model's folder", [&] { open_with(escape); });
  const std::string index = read_file(folder / "set/model.safetensors.index.json");
  check_error(ErrorCode::invalid_argument, "opened by its path", [&] { (void)Reader::open_memory(bytes_in(index)); });
}

TEST_CASE("reader: a folder opens as the file that transformers would load, or as its only one") {
  const TemporaryFolder folder;
  const auto open = [&] { return first_float(folder.path(), "w"); };
  write_file(folder / "model-00001-of-00002.safetensors", one_float_file("w", 0));
  check_error(ErrorCode::not_found, "their index is missing", open);
  fs::remove(folder / "model-00001-of-00002.safetensors");
  write_file(folder / "config.json", "{}");
  write_file(folder / "one.safetensors", one_float_file("w", 1));
  CHECK(open() == 1);
  write_file(folder / "two.safetensors", one_float_file("w", 2));
  check_error(ErrorCode::invalid_argument, "several checkpoints", open);
  write_file(folder / "adapter_model.safetensors", one_float_file("w", 3));
  CHECK(open() == 3);
  write_file(folder / "pytorch_model.bin", "PK\x03\x04 and so on");
  check_error(ErrorCode::unsupported, "tensorctl convert", open);
  write_file(folder / "model.safetensors", one_float_file("w", 4));
  CHECK(open() == 4);
  check_error(ErrorCode::unsupported, "a file for each rank", [] { (void)Reader::open(testdata("golden/rank_set")); });
}

TEST_CASE("reader: GGUF on request, whole, big-endian or split") {
  check_error(ErrorCode::unsupported, "extra_format", [] { (void)Reader::open(testdata("gguf/plain.gguf")); });
  const TemporaryFolder folder;
  for (const std::string part : {"split-00001-of-00002.gguf", "split-00002-of-00002.gguf"})
    fs::copy_file(testdata("gguf/" + part), folder / part);
  for (const fs::path& path : {testdata("gguf/plain.gguf"), testdata("gguf/big_endian.gguf"),
                               testdata("gguf/split-00002-of-00002.gguf"), folder.path()}) {
    INFO(path.string());
    const Reader reader = Reader::open(path, {.extra_format = gguf_format()});
    CHECK(reader.checkpoint().origin.format == "gguf");
    CHECK(reader.checkpoint().metadata.find("u16") != nullptr);
    CHECK(reader.get("f32").shape() == Shape{2, 3});
    CHECK(copy_of(reader.get("f32")) == raw(counting(6)));
    CHECK(copy_of(reader.get("i64")) == raw<std::int64_t>({-2, 5}));
  }
}

TEST_CASE("reader: GGUF blocks come in place, or widened as the gguf package does, also in slices") {
  const Reader reader = Reader::open(testdata("gguf/blocks.gguf"), {.extra_format = gguf_format()});
  int types = 0;
  for (const Tensor& tensor : reader.checkpoint().tensors()) {
    if (tensor.dtype == DType::f32) continue;
    INFO(tensor.name);
    ++types;
    CHECK(reader.get(tensor.name).is_zero_copy());
    for (const std::vector<AxisRange>& slices : {std::vector<AxisRange>(), {{1, 3, 20}}, {{0, 1, 2}, {1, 0, 7}}}) {
      const TensorData found = reader.get(tensor.name, {.as = ReadAs::f32, .slices = slices});
      const TensorData expected = reader.get(tensor.name + ".values", {.slices = slices});
      const std::span<const float> ours = found.values<float>();
      const std::span<const float> theirs = expected.values<float>();
      CHECK(std::equal(ours.begin(), ours.end(), theirs.begin(), theirs.end()));
    }
  }
  CHECK(types == 15);
}

TEST_CASE("reader: every valid golden file has its recorded values") {
  int files = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(testdata("golden/valid"))) {
    if (entry.path().extension() != ".tckpt") continue;
    INFO(entry.path().filename().string());
    ++files;
    const auto recorded = nlohmann::json::parse(read_file(fs::path(entry.path()).replace_extension(".json")));
    for (const bool map : {true, false}) {
      const Reader reader = Reader::open(entry.path(), {.map = map, .threads = 2});
      std::vector<std::string> found;
      std::vector<std::string> expected;
      for (const Tensor& tensor : reader.checkpoint().tensors())
        found.push_back(content_hash(bytes_in(copy_of(reader.get(tensor.name)))));
      for (const nlohmann::json& tensor : recorded.at("tensors")) expected.push_back(tensor.at("xxh128"));
      CHECK(found == expected);
    }
  }
  CHECK(files >= 29);
}

TEST_CASE("reader: every invalid golden file is refused") {
  int files = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(testdata("golden/invalid"))) {
    const std::string name = entry.path().filename().string();
    INFO(name);
    ++files;
    const Error error = error_of([&] {
      const Reader reader = Reader::open(entry.path());
      for (const Tensor& tensor : reader.checkpoint().tensors()) (void)reader.get(tensor.name);
    });
    const bool is_newer = name.starts_with("unknown_") || name.starts_with("version_");
    CHECK(error.code() == (is_newer ? ErrorCode::unsupported : ErrorCode::corrupt));
  }
  CHECK(files >= 15);
}

}  // namespace
}  // namespace tensorctl::testing
