#include "support/fixtures.h"

namespace tensorctl::testing {
namespace {

using namespace std::string_literals;

std::string as_gguf(Checkpoint checkpoint, const ConvertOptions& options = {.strict = true}) {
  const TemporaryFolder folder;
  write_as(std::move(checkpoint), folder / "out.gguf", options);
  return read_file(folder / "out.gguf");
}

TEST_CASE("gguf: metadata keeps its types, and a copy is the same file") {
  const Checkpoint model = load(fixture("gguf/plain.gguf"));
  CHECK(model.at("f32").shape == Shape{2, 3});
  CHECK(read_values<float>(model.at("f32")) == counting(6));
  CHECK(model.metadata.find("i8")->exact_type == "i8");
  CHECK(to_string(*model.metadata.find("i8")) == "-128");
  CHECK(to_string(*model.metadata.find("u64")) == "18446744073709551615");
  CHECK(to_string(*model.metadata.find("nested")) == "[[1, 2], [3]]");
  for (const char* name : {"gguf/plain.gguf", "gguf/blocks.gguf"}) {
    CHECK((as_gguf(through_native(load(fixture(name)))) == read_file(fixture(name))));
  }
}

TEST_CASE("gguf: a big-endian file becomes the little-endian one") {
  const std::string file = read_file(fixture("gguf/big_endian.gguf"));
  CHECK((as_gguf(loaded(file)) == read_file(fixture("gguf/plain.gguf"))));
  const std::string shape = "f16\0\0\0\1\0\0\0\0\0\0\0\3\0\0\0"s;
  const Checkpoint with_bf16 = loaded(with_replaced(file, shape + "\1", shape + "\x1e"));
  check_error(ErrorCode::unsupported, "some tools swap", [&] { read_all_tensors(with_bf16); });
}

TEST_CASE("gguf: blocks dequantize to the bits that the gguf package gives") {
  const Checkpoint model = load(fixture("gguf/blocks.gguf"));
  REQUIRE(model.tensors().size() == 30);
  for (const Tensor& tensor : model.tensors()) {
    if (tensor.dtype == DType::f32) continue;
    CAPTURE(tensor.name);
    Tensor values = model.at(tensor.name + ".values");
    CHECK((bytes_of(cast(tensor, DType::f32)) == bytes_of(values)));
    CHECK((bytes_of(cast(tensor, DType::bf16)) == bytes_of(cast(values, DType::bf16))));
    values.name = tensor.name;
    CHECK(diff(checkpoint_of({tensor}), checkpoint_of({values}), {.tolerance = Tolerance()}).equal);
  }
  const TemporaryFolder folder;
  check_error(ErrorCode::unsupported, Remedy::cast, [&] { write_as(model, folder / "a.safetensors"); });
  const Tensor codebook = make_tensor("w", DType::iq2_xxs, {256}, unmapped(std::string(66, 'x')));
  check_error(ErrorCode::unsupported, "iq2_xxs", [&] { as_gguf(checkpoint_of({codebook}), {.cast = DType::f32}); });
}

TEST_CASE("gguf: a long tensor dequantizes the same in any range") {
  const Checkpoint model = load(fixture("gguf/blocks.gguf"));
  std::string blocks;
  std::string expected;
  for (int copy = 0; copy < 1100; ++copy) {
    blocks += bytes_of(model.at("q6_k"));
    expected += bytes_of(model.at("q6_k.values"));
  }
  const StoragePtr values = content_of(cast(make_tensor("w", DType::q6_k, {2200, 256}, unmapped(blocks)), DType::f32));
  CHECK((bytes_of(*values) == expected));
  CHECK((bytes_of(*slice_storage(values, 1001, 5003)) == expected.substr(1001, 5003)));
}

TEST_CASE("gguf: any part, or the folder, stands for a split model") {
  const TemporaryFolder folder;
  for (const char* name : {"gguf/split-00001-of-00002.gguf", "gguf/split-00002-of-00002.gguf"}) {
    CHECK((as_gguf(load(fixture(name))) == read_file(fixture("gguf/plain.gguf"))));
  }
  const Checkpoint model = load(fixture("gguf/plain.gguf"));
  write_as(model, folder / "m.gguf", {.shard_bytes = 1});
  CHECK(folder.names().size() == 3);
  check_same(load(folder.path()), model);
  fs::copy(fixture("gguf/split-00002-of-00002.gguf"), folder / "m-00002-of-00003.gguf",
           fs::copy_options::overwrite_existing);
  check_error(ErrorCode::corrupt, "not part 2 of 3", [&] { std::ignore = load(folder.path()); });
  fs::remove(folder / "m-00002-of-00003.gguf");
  check_error(ErrorCode::not_found, "part 2 of 3", [&] { std::ignore = load(folder.path()); });

  write_as(load(fixture("gguf/blocks.gguf")), folder / "m.gguf", {.shard_bytes = 5000});
  for (const std::string& name : folder.names()) CHECK(fs::file_size(folder / name) <= 5000);
  CHECK(load(folder.path()).tensors().size() == 30);
}

TEST_CASE("gguf: metadata from elsewhere gets types that hold it exactly") {
  Checkpoint model;
  model.metadata = Map{{{"small", 7},
                        {"negative", -1},
                        {"half", 0.5},
                        {"tenth", 0.1},
                        {"list", List{{1, std::int64_t{1} << 40}}},
                        {"general", Map{{{"alignment", "64"}}}},
                        {"mixed", List{{1, "a"}}},
                        {"none", Value()}}};
  check_error(ErrorCode::lossy, R"(dotted keys: "general"; dropped: "mixed")", [&] { as_gguf(model); });
  const Checkpoint copy = loaded(as_gguf(model, {}));
  std::string types;
  for (const MapEntry& entry : copy.metadata.get_if<Map>()->entries) types += entry.value.exact_type + " ";
  CHECK(types == "u32 i32 f32 f64 i64[] u32 ");
  const Checkpoint plain = load(fixture("gguf/plain.gguf"));
  CHECK(loaded(as_gguf(plain, {.set = {{"u16", "5"}}})).metadata.find("u16")->exact_type == "u16");
  check_error(ErrorCode::unsupported, "does not fit its type u16", [&] {
    as_gguf(plain, {.set = {{"u16", "70000"}}});
  });
  check_error(ErrorCode::unsupported, "power of two", [&] { as_gguf(plain, {.set = {{"general.alignment", "48"}}}); });
}

TEST_CASE("gguf: what ggml refuses is not written") {
  const auto write = [](const Tensor& tensor) { as_gguf(checkpoint_of({tensor})); };
  check_error(ErrorCode::unsupported, "64 bytes", [&] { write(make_tensor<float>(std::string(64, 'n'), {}, {1})); });
  check_error(ErrorCode::unsupported, "4 dimensions", [&] { write(make_tensor<float>("w", {1, 1, 1, 1, 1}, {1})); });
  check_error(ErrorCode::unsupported, "no elements", [&] { write(make_tensor<float>("w", {0, 4}, {})); });
  check_error(ErrorCode::unsupported, "no u8 dtype", [&] { write(make_tensor<std::uint8_t>("w", {}, {1})); });
}

TEST_CASE("gguf: bad files are refused by their cause") {
  const std::string file = read_file(fixture("gguf/plain.gguf"));
  // The last 48 bytes are padding.
  for (std::size_t size = 4; size < file.size() - 48; ++size) {
    check_error(ErrorCode::corrupt, "cut off", [&] { std::ignore = loaded(file.substr(0, size)); });
  }
  check_error(ErrorCode::unsupported, "version 9",
              [&] { std::ignore = loaded(with_replaced(file, "GGUF\3", "GGUF\x09")); });
  check_error(ErrorCode::corrupt, "duplicate metadata key",
              [&] { std::ignore = loaded(with_replaced(file, "u16", "u64")); });
  check_error(ErrorCode::corrupt, "duplicate tensor",
              [&] { std::ignore = loaded(with_replaced(file, "i64\1", "f16\1")); });
  check_error(ErrorCode::limit, "max_values", [&] { std::ignore = loaded(file, {.limits = {.max_values = 12}}); });
  check_flips_survive_a_copy(file, 1, [](const Checkpoint& read) { return saved(read); });
}

}  // namespace
}  // namespace tensorctl::testing
