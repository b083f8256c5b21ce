// Every byte of data is a tensor's, padding, or in Origin::unread. And sets of files are known by their names.
#include "catalog/weights_names.h"
#include "containers/protobuf/wire_builder.h"
#include "formats/kit/claimed_ranges.h"
#include "formats/tensorflow/sorted_table.h"
#include "support/fixtures.h"

namespace tensorctl::testing {
namespace {

Unread only_unread(const Checkpoint& checkpoint) {
  REQUIRE(checkpoint.origin.unread.size() == 1);
  return checkpoint.origin.unread.front();
}

void write_ones(const fs::path& path, const std::vector<std::string>& names) {
  Checkpoint shard;
  for (const std::string& name : names) shard.add(make_tensor<float>(name, {}, {1}));
  write_as(shard, path, {.format = "safetensors"});
}

TEST_CASE("claimed ranges: only zeros that align what follows are padding") {
  const auto left_of = [](const std::string& file, const std::vector<ByteRange>& claims) {
    ClaimedRanges claimed;
    for (const ByteRange claim : claims) claimed.claim(claim.begin, claim.size());
    std::uint64_t total = 0;
    for (const ByteRange gap : claimed.unclaimed(*unmapped(file))) total += gap.size();
    return total;
  };
  const std::string zeros(64, '\0');
  CHECK(left_of(zeros, {{32, 64}, {0, 3}}) == 0);
  CHECK(left_of(zeros, {{0, 40}, {8, 16}, {30, 1000}, {2000, 3000}}) == 0);
  CHECK(left_of(std::string(64, 'x'), {{0, 3}, {32, 64}}) == 29);
  CHECK(left_of(zeros, {{0, 3}, {33, 64}}) == 30);
  CHECK(left_of(zeros, {}) == 64);
}

TEST_CASE("accounting: nothing is unread in what the frameworks wrote") {
  for (const char* name :
       {"gguf/plain.gguf", "gguf/blocks.gguf", "gguf/big_endian.gguf", "gguf/split-00002-of-00002.gguf",
        "onnx/everything.onnx", "onnx/external.onnx", "onnx/typed_fields.onnx", "tensorflow/partitioned",
        "tensorflow/saved_model", "tensorflow/iterator", "tensorflow/frozen.pb", "tensorflow/narrow",
        "bigdl/separate.bigdl", "bigdl/graph.bigdl"}) {
    CHECK_MESSAGE(load(fixture(name)).origin.unread.empty(), name);
  }
}

TEST_CASE("accounting: bytes after the last tensor of a data file are unread") {
  for (const auto& [format, entry, data] : std::vector<std::array<std::string, 3>>{
           {"gguf", "blocks.gguf", "blocks.gguf"},
           {"gguf", "split-00001-of-00002.gguf", "split-00002-of-00002.gguf"},
           {"onnx", "external.onnx", "external.onnx.data"},
           {"tensorflow", "partitioned", "partitioned/model.ckpt-7.data-00001-of-00002"},
           {"tensorflow", "saved_model", "saved_model/variables/variables.data-00000-of-00001"}}) {
    const TemporaryFolder folder;
    copy_fixtures(format, folder);
    write_file(folder / data, read_file(folder / data) + "12345");
    const Unread unread = only_unread(load(folder / entry));
    CHECK(unread.file == (folder / data).string());
    // Padding that other bytes follow is no longer told from them.
    CHECK((unread.byte_size == 5 || (format == "gguf" && unread.byte_size == 64 + 5)));
  }
}

TEST_CASE("accounting: GGUF files that were joined or cut by bytes are called so") {
  const std::string whole = read_file(fixture("gguf/plain.gguf"));
  CHECK(only_unread(loaded(whole + whole)).byte_size == whole.size());
  const std::string parts =
      read_file(fixture("gguf/split-00001-of-00002.gguf")) + read_file(fixture("gguf/split-00002-of-00002.gguf"));
  check_error(ErrorCode::unsupported, "joined by bytes", [&] { std::ignore = loaded(parts); });
  const TemporaryFolder folder;
  write_file(folder / "a.gguf.part1of2", whole.substr(0, whole.size() / 2));
  write_file(folder / "a.gguf.part2of2", whole.substr(whole.size() / 2));
  for (const std::string& name : folder.names()) {
    check_error(ErrorCode::unsupported, "join all parts in their order into \"a.gguf\"",
                [&] { std::ignore = load(folder / name); });
  }
}

TEST_CASE("accounting: a variable that the index lacks, or whose type is unknown, is unread") {
  const TemporaryFolder folder;
  copy_fixtures("tensorflow", folder);
  tensorflow::Table table = tensorflow::read_table(*mapped(read_file(folder / "narrow.index")), {});
  const auto reopened = [&] {
    write_file(folder / "narrow.index", tensorflow::encode_table(table));
    return load(folder / "narrow");
  };
  table.at("uint4") += WireBuilder().integer(1, 27).take();
  CHECK(contains(only_unread(reopened()).detail, "\"uint4\" is a type 27 entry"));
  table.erase("uint4");
  CHECK(only_unread(reopened()).byte_size == 3);
}

TEST_CASE("accounting: the constants that only another graph of a SavedModel has are unread") {
  const TemporaryFolder folder;
  copy_fixtures("tensorflow/saved_model", folder);
  const std::string model = read_file(folder / "saved_model.pb");
  write_file(folder / "saved_model.pb", model + model);
  CHECK(load(folder.path()).origin.unread.empty());
  write_file(folder / "saved_model.pb", model + with_replaced(model, raw(std::vector<float>{18, 19}), "changed!"));
  CHECK(only_unread(load(folder.path())).byte_size == 20 * sizeof(float));
}

TEST_CASE("accounting: a second copy in another shard, and a shard that the index lacks, are unread") {
  const TemporaryFolder folder;
  write_ones(folder / "model-00001-of-00002.safetensors", {"a", "b"});
  write_ones(folder / "model-00002-of-00002.safetensors", {"b"});
  const auto with_b_in = [&](const std::string& number) {
    write_file(folder / "model.safetensors.index.json",
               R"({"weight_map": {"a": "model-00001-of-00002.safetensors", "b": "model-0000)" + number +
                   R"(-of-00002.safetensors"}})");
    return only_unread(load(folder.path()));
  };
  CHECK(contains(with_b_in("2").detail, "a second copy of \"b\""));
  CHECK(with_b_in("1").file == (folder / "model-00002-of-00002.safetensors").string());
}

TEST_CASE("variants: their shards and index are a set of their own, in either way of naming them") {
  for (const char* name :
       {"model.fp16.safetensors", "model.fp16-00001-of-00004.safetensors", "model.safetensors.index.fp16.json",
        "model-00001-of-00004.fp16.safetensors", "model.safetensors.fp16.index.json"}) {
    CHECK(whole_name(name) == "model.fp16.safetensors");
    CHECK(is_weights_name(name));
  }
  CHECK(whole_name("model.ckpt.safetensors.index.json") == "model.ckpt.safetensors");
  CHECK_FALSE(is_weights_name("search.index.en.json"));

  const TemporaryFolder folder;
  const auto add_variant = [&](const std::string& label) {
    write_file(folder / ("model.safetensors.index." + label + ".json"),
               R"({"weight_map": {"w": "model.)" + label + R"(-00001-of-00001.safetensors"}})");
  };
  write_ones(folder / "model.fp16-00001-of-00001.safetensors", {"w"});
  check_error(ErrorCode::not_found, "\"model.safetensors.index.fp16.json\" is missing",
              [&] { std::ignore = load(folder.path()); });
  add_variant("fp16");
  CHECK(load(folder.path()).find("w") != nullptr);
  write_ones(folder / "model.ema.safetensors", {"w"});
  check_error(ErrorCode::invalid_argument, "several checkpoints", [&] { std::ignore = load(folder.path()); });
}

TEST_CASE("pieces: what was stored against one rank's piece still opens") {
  const TemporaryFolder folder;
  const Checkpoint values = checkpoint_of({make_tensor<float>("w", {4096}, counting(4096))});
  write_as(values, folder / "__0_0.distcp", {.format = "pytorch"});
  check_error(ErrorCode::invalid_argument, "one rank's piece", [&] { std::ignore = load(folder / "__0_0.distcp"); });
  fs::rename(folder / "__0_0.distcp", folder / "base.pt");
  write_as(values, folder / "next.tckpt", {.save = {.base = folder / "base.pt"}});
  fs::rename(folder / "base.pt", folder / "__0_0.distcp");
  CHECK(read_values<float>(load(folder / "next.tckpt", {.moved_base = folder / "__0_0.distcp"}).at("w")) ==
        counting(4096));
}

}  // namespace
}  // namespace tensorctl::testing
