#include "support/support.h"

namespace tensorctl::testing {
namespace {

std::string entry(const std::string& name, const std::string& shape, const std::string& offsets,
                  const std::string& dtype = "U8") {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}";
}

TEST_CASE("safetensors: a header in any order and spacing, with unaligned data") {
  const std::string header = " {\n" + entry("\\ud83d\\ude00", "[]", "[1,5]", "F32") +
                             R"(, "": {"data_offsets": [0, 1], "extra": {"shape": [[9]]},)" +
                             R"( "shape": [1], "dtype": "BOOL"}, )" + entry("none", "[0,2]", "[1,1]") +
                             R"(, "__metadata__": {"k": "v"}} )";
  for (const bool map : {false, true}) {
    const Checkpoint checkpoint = loaded(safetensors_file(header, "\x02" + raw<float>({1.5F})), {.map = map});
    CHECK(read_values<float>(checkpoint.at("😀")) == std::vector{1.5F});
    CHECK(bytes_of(checkpoint.at("")) == "\x02");
    CHECK(checkpoint.at("none").storage == nullptr);
    CHECK(checkpoint.metadata == Value(Map{{{"k", "v"}}}));
  }
  CHECK(loaded(safetensors_file("{}")).tensors().empty());
  CHECK(loaded(safetensors_file(R"({"__metadata__":null})")).metadata.is_null());
}

TEST_CASE("safetensors: each fault is named") {
  const auto refused = [](std::string_view words, const std::string& members, std::string_view data,
                          ErrorCode code = ErrorCode::corrupt) {
    check_error(code, words, [&] { (void)loaded(safetensors_file("{" + members + "}", data)); });
  };
  const std::string a = entry("a", "[2]", "[0,2]");
  refused("duplicate tensor name \"a\"", a + "," + entry("a", "[2]", "[2,4]"), "1234");
  refused("tensor \"b\": its bytes overlap those of \"a\"", a + "," + entry("b", "[2]", "[1,3]"), "123");
  refused("tensor \"b\": a gap of 1 byte", a + "," + entry("b", "[2]", "[3,5]"), "12345");
  refused("tensor \"b\": it is cut off", a + "," + entry("b", "[9]", "[2,11]"), "123");
  refused("8 bytes missing", a + "," + entry("b", "[9]", "[2,11]"), "123");
  refused("trailing data: 1 byte", a, "123");
  refused("needs 3 bytes, but its offsets give 2", entry("a", "[3]", "[0,2]"), "12");
  refused("whole numbers", entry("a", "[2.0]", "[0,2]"), "12");
  refused("whole numbers", entry("a", "[-2]", "[0,2]"), "12");
  refused("not [begin, end]", entry("a", "[2]", "[0,1,2]"), "12");
  refused("overflows", entry("a", "[4294967296,4294967296]", "[0,0]"), "");
  refused("whole bytes", entry("a", "[3]", "[0,2]", "F4"), "12");
  refused("lacks", R"("a":{})", "");
  refused("not a string", R"("__metadata__":{"k":1})", "");
  refused("not valid JSON", "\"\xff\":1", "");
  refused("unknown dtype \"F3\"", entry("a", "[2]", "[0,2]", "F3"), "12", ErrorCode::unsupported);
  check_error(ErrorCode::corrupt, "the header ends at byte",
              [&] { (void)loaded(safetensors_file("{" + a + "}").substr(0, 20)); });
}

TEST_CASE("safetensors: written with the widest dtype first, and views made dense") {
  const TemporaryFolder folder;
  const Tensor matrix = make_tensor("m", {2, 2}, counting(4));
  Checkpoint checkpoint =
      checkpoint_of({make_tensor<std::uint8_t>("a\"", {1}, {7}), view_of(matrix, "t", {2, 2}, {1, 2}, 0)});
  checkpoint.metadata.set("k", "v");
  CHECK(convert(checkpoint, folder / "a.safetensors").losses.empty());
  const std::string header = R"({"__metadata__":{"k":"v"},)" + entry("t", "[2,2]", "[0,16]", "F32") + "," +
                             entry("a\\\"", "[1]", "[16,17]") + "}";
  CHECK(read_file(folder / "a.safetensors") ==
        safetensors_file(header + std::string((8 - header.size() % 8) % 8, ' '), raw<float>({0, 2, 1, 3}) + "\x07"));
}

TEST_CASE("safetensors: what it cannot hold is an error") {
  const TemporaryFolder folder;
  const auto refused = [&](std::string_view words, const Tensor& tensor) {
    check_error(ErrorCode::unsupported, words, [&] { convert(checkpoint_of({tensor}), folder / "a.safetensors"); });
  };
  refused("tensor \"z\": safetensors has no c128 dtype", make_tensor<std::complex<double>>("z", {}, {{1, 2}}));
  refused("cannot hold this name", make_tensor<float>("__metadata__", {}, {1}));
  refused("cannot hold this name", make_tensor<float>("\xff", {}, {1}));
  refused("whole bytes", make_tensor("odd", DType::f4_e2m1, {1}, mapped("a")));
  CHECK(folder.names().empty());
}

}  // namespace
}  // namespace tensorctl::testing
