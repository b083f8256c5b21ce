#include "support/fixtures.h"

namespace tensorctl::testing {
namespace {

/// The values that testdata/tensorflow/make.py gives TensorFlow, packed from the low bits up.
void check_narrow_values(const Checkpoint& checkpoint) {
  const auto check = [&](const char* name, DType dtype, std::int64_t count, const std::vector<std::uint8_t>& bytes) {
    CAPTURE(name);
    CHECK(checkpoint.at(name).dtype == dtype);
    CHECK(checkpoint.at(name).shape == Shape{count});
    CHECK(bytes_of(checkpoint.at(name)) == raw(bytes));
  };
  check("int4", DType::i4, 5, {0xf8, 0x70, 0x03});
  check("uint4", DType::u4, 3, {0x0f, 0x09});
  check("int2", DType::i2, 5, {0b01'00'11'10, 0b01});
  check("uint2", DType::u2, 3, {0b10'00'11});
  check("float4_e2m1fn", DType::f4_e2m1, 3, {0x1f, 0x05});
}

TEST_CASE("tensorflow: 4-bit and 2-bit variables and constants are packed, and written back as they came") {
  check_narrow_values(load(fixture("tensorflow/narrow")));
  const Checkpoint graph = load(fixture("tensorflow/narrow.pb"));
  check_narrow_values(graph);
  CHECK(bytes_of(graph.at("repeated")) == "\xff\x0f");

  const TemporaryFolder folder;
  write_as(through_native(load(fixture("tensorflow/narrow"))), folder / "copy.index", {.strict = true, .check = true});
  check_narrow_values(load(folder / "copy"));
}

TEST_CASE("tensorflow: a long 2-bit tensor is the same in any range") {
  const std::string bytes = random_bytes(600'001, 1);
  const TemporaryFolder folder;
  write_as(checkpoint_of({make_tensor("w", DType::i2, {std::int64_t{4} * 600'001}, unmapped(bytes))}),
           folder / "a.index");
  const StoragePtr values = content_of(load(folder / "a").at("w"));
  CHECK((bytes_of(*values) == bytes));
  CHECK(bytes_of(*slice_storage(values, 1001, 33)) == bytes.substr(1001, 33));
}

TEST_CASE("tensorflow: a checkpoint file leads into a subfolder, and not to a namesake beside it") {
  const TemporaryFolder folder;
  fs::create_directory(folder / "best");
  write_as(checkpoint_of({make_tensor<float>("best", {}, {1})}), folder / "best/model.index");
  write_as(checkpoint_of({make_tensor<float>("other", {}, {1})}), folder / "model.index");
  for (const std::string& place :
       std::vector<std::string>{"/runs/a", "runs/a", R"(C:\\runs)", folder.path().string()}) {
    write_file(folder / "checkpoint", "model_checkpoint_path: \"" + place + "/best/model\"\n");
    CHECK_MESSAGE(load(folder.path()).find("best") != nullptr, place);
  }
  fs::remove_all(folder / "best");
  check_error(ErrorCode::not_found, "is missing", [&] { std::ignore = load(folder.path()); });
}

}  // namespace
}  // namespace tensorctl::testing
