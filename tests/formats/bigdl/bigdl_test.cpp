#include "catalog/open.h"
#include "containers/protobuf/wire_builder.h"
#include "formats/bigdl/bigdl_writer.h"
#include "formats/bigdl/weight_digest.h"
#include "io/local/write/local_transaction.h"
#include "support/fixtures.h"

namespace tensorctl::testing {
namespace {

using Paths = std::vector<std::string>;

std::string as_bigdl(Checkpoint checkpoint, bool strict = true) {
  const TemporaryFolder folder;
  write_as(std::move(checkpoint), folder / "out.bigdl", {.strict = strict});
  return read_file(folder / "out.bigdl");
}

std::string map_entry(std::string_view key, std::string_view value) {
  return WireBuilder().bytes(1, key).bytes(2, value).take();
}

/// A module with one parameter, whose storage is filled in, and with these attributes.
std::string module_with(WireBuilder& tensor, WireBuilder& storage, const Paths& attributes = {}) {
  WireBuilder module;
  module.bytes(1, "m").bytes(7, "example.Layer");
  for (const std::string& attribute : attributes) module.bytes(8, attribute);
  tensor.bytes(8, storage.integer(9, 3).take()).integer(9, 2);
  return module.bytes(9, "2.4.0").integer(12, 1).bytes(16, tensor.take()).take();
}

TEST_CASE("bigdl: MD5 gives the digests of RFC 1321, in any pieces") {
  using namespace std::string_literals;
  CHECK(bigdl::Md5().digest() == "\xd4\x1d\x8c\xd9\x8f\x00\xb2\x04\xe9\x80\x09\x98\xec\xf8\x42\x7e"s);
  bigdl::Md5 md5;
  for (int piece = 0; piece < 8; ++piece) md5.add(std::as_bytes(std::span("1234567890", 10)));
  CHECK(md5.digest() == "\x57\xed\xf4\xa2\x2b\xe3\xc9\x55\xac\x49\xda\x2e\x21\x07\xb6\x7a"s);
}

TEST_CASE("bigdl: flattened parameters are views of one storage, in the model or in a weight file") {
  for (const char* name : {"bigdl/sequential.bigdl", "bigdl/separate.bigdl"}) {
    Checkpoint model = load(fixture(name));
    CHECK(read_values<float>(model.at("net/fc/weight")) == std::vector<float>{1, 2, 3, 4, 5, 6});
    CHECK(read_values<float>(model.at("net/mix/bias")) == std::vector<float>{-10, -9, -8});
    CHECK(model.at("net/mix/bias").storage == model.at("net/fc/weight").storage);
    CHECK(read_values<float>(model.at("net/norm/runningVar")) == std::vector<float>{1, 1, 1});
    CHECK(node_making(*model.graph, "net/mix").inputs == Paths{"net/fc"});
    CHECK(inspect(model).graph->ops ==
          std::map<std::string, std::uint64_t>{{"BatchNormalization", 1}, {"Linear", 2}, {"Sequential", 1}});
  }
}

TEST_CASE("bigdl: a graph has its edges, and the order of its nodes does not matter") {
  Checkpoint model = load(fixture("bigdl/graph.bigdl"));
  CHECK(node_making(*model.graph, "net/sum").inputs == Paths{"net/left", "net/right"});
  CHECK(node_making(*model.graph, "net").inputs == Paths{"net/sum"});
  std::vector<Value>& children =
      std::get<List>(attribute_named(node_making(*model.graph, "net"), "subModules").value.data).items;
  std::reverse(children.begin(), children.end());
  attribute_named(node_making(*model.graph, "net/sum"), "inplace").value.data = true;
  CHECK(diff(load(fixture("bigdl/graph.bigdl")), loaded(as_bigdl(model))).graph_changes ==
        Paths{R"(changed node "net/sum" attribute "inplace": false -> true)"});
}

TEST_CASE("bigdl: a copy has the same modules, values and sharing, renamed or not") {
  for (const char* name : {"bigdl/sequential.bigdl", "bigdl/separate.bigdl", "bigdl/graph.bigdl",
                           "bigdl/recurrent.bigdl", "bigdl/quantized.bigdl"}) {
    CAPTURE(name);
    const Checkpoint model = load(fixture(name));
    check_same(loaded(as_bigdl(through_native(model))), model);
    const Checkpoint renamed = select(model, {.renames = {{"weight", "kernel"}}});
    CHECK((as_bigdl(renamed, false) == as_bigdl(model)));
    check_error(ErrorCode::lossy, "cannot keep the new names", [&] { as_bigdl(renamed); });
  }
  CHECK(read_values<float>(load(fixture("bigdl/recurrent.bigdl")).at("net/steps/fc/weight")) ==
        std::vector<float>{1, 2});
}

TEST_CASE("bigdl: integers, strings, quantized tensors and unusual attributes come back") {
  const auto view = [](std::int64_t type) {
    return WireBuilder().integer(1, type).bytes(2, "\2").bytes(3, "\2").integer(4, 2);
  };
  const Paths attributes = {
      map_entry("custom", WireBuilder().integer(1, 17).bytes(2, "sub type").bytes(17, "any").take()),
      map_entry("null", WireBuilder().integer(1, 15).bytes(15, WireBuilder().integer(1, -1).take()).take())};
  WireBuilder shorts = view(7);
  const std::string file =
      module_with(shorts, WireBuilder().integer(6, 0).integer(6, -5).integer(6, 0).integer(6, 300), attributes);
  CHECK(read_values<std::int16_t>(loaded(as_bigdl(loaded(file))).at("m/weight")) == std::vector<std::int16_t>{-5, 300});
  for (const std::string& attribute : attributes) CHECK(contains(as_bigdl(through_native(loaded(file))), attribute));

  WireBuilder strings = view(8);
  const std::string with_strings =
      module_with(strings, WireBuilder().bytes(8, "a").bytes(8, "b").bytes(8, "c").bytes(8, "\xff"));
  CHECK(read_strings(loaded(as_bigdl(loaded(with_strings))).at("m/weight")) == Paths{"b", "\xff"});

  const Checkpoint quantized = loaded(module_with(WireBuilder().integer(1, 2).bytes(2, "\2").integer(10, 1),
                                                  WireBuilder().bytes(2, "maxi").bytes(8, "\1\2")));
  CHECK(quantized.at("m/weight").dtype == DType::qint8);
  check_same(loaded(as_bigdl(quantized)), quantized);
  CHECK(contains(as_bigdl(quantized), "maxi"));
}

TEST_CASE("bigdl: an empty tensor has no storage, and a storage without a tensor is not lost") {
  const std::string lost =
      WireBuilder().integer(1, 2).bytes(8, WireBuilder().bytes(2, raw(counting(2))).integer(9, 8).take()).take();
  const std::string storages = WireBuilder().bytes(2, map_entry("9", WireBuilder().bytes(10, lost).take())).take();
  WireBuilder empty;
  const Checkpoint model = loaded(module_with(empty, WireBuilder().integer(1, 0)));
  CHECK(loaded(as_bigdl(model)).at("m/weight").shape == Shape{0});
  const Paths attributes = {map_entry("global_storage", WireBuilder().bytes(14, storages).take())};
  CHECK(read_values<float>(loaded(module_with(empty, WireBuilder().integer(1, 0), attributes)).at("storage 8")) ==
        counting(2));
}

TEST_CASE("bigdl: every node comes after those that it reads") {
  const Checkpoint model = load(fixture("bigdl/recurrent.bigdl"));
  Paths made = model.graph->inputs;
  for (const Node& node : model.graph->nodes) {
    for (const std::string& input : node.inputs) CHECK(std::count(made.begin(), made.end(), input) == 1);
    made.push_back(node.name);
  }
}

TEST_CASE("bigdl: a model that is too long gets a weight file") {
  const TemporaryFolder folder;
  const Checkpoint model = load(fixture("bigdl/sequential.bigdl"));
  LocalTransaction transaction({.sync = false});
  const SaveOptions options;
  bigdl::write_model(model, {transaction, folder / "m.bigdl", options, {}, false, catalog_opener}, 100);
  transaction.commit();
  CHECK(folder.names() == Paths{"m.bigdl", "m.bin"});
  check_same(load(folder / "m.bigdl"), model);
}

TEST_CASE("bigdl: the weight file is found, named, or said to be missing, short or damaged") {
  const TemporaryFolder folder;
  const std::string weights = read_file(fixture("bigdl/separate.bin"));
  fs::copy(fixture("bigdl/separate.bigdl"), folder / "module");
  const Checkpoint alone = load(folder.path());
  CHECK(contains(inspect(alone).notes.at(0), "weight file is missing"));
  CHECK(alone.at("net/mix/weight").shape == Shape{3, 3});
  check_error(ErrorCode::not_found, Remedy::weights_file, [&] { read_all_tensors(alone); });
  check_same(load(folder / "module", {.weights_file = fixture("bigdl/separate.bin")}),
             load(fixture("bigdl/separate.bigdl")));

  write_file(folder / "weight", weights.substr(0, 60));
  check_error(ErrorCode::corrupt, "cut off", [&] { read_all_tensors(load(folder.path())); });
  write_file(folder / "weight", with_replaced(weights, "\x41\x20", "\x41\x21"));
  check_error(ErrorCode::corrupt, "MD5 checksum mismatch", [&] { read_all_tensors(load(folder.path())); });
  for_each_flip(weights, 1, [&](const std::string& damaged) {
    write_file(folder / "weight", damaged);
    CHECK(!unless_refused([&] { return load(folder.path()); }));
  });
  check_error(ErrorCode::unsupported, "weight file of a BigDL model",
              [&] { std::ignore = load(fixture("bigdl/separate.bin")); });
}

TEST_CASE("bigdl: only a module tree and its own tensors are written") {
  const Tensor extra = make_tensor<float>("extra", {1}, {1});
  check_error(ErrorCode::unsupported, "module tree", [&] { as_bigdl(checkpoint_of({extra})); });
  Checkpoint model = load(fixture("bigdl/graph.bigdl"));
  check_error(ErrorCode::lossy, "the graph needs", [&] { as_bigdl(select(model, {.exclude = {"*/left/bias"}})); });
  model.add(extra);
  check_error(ErrorCode::unsupported, "none has \"extra\"", [&] { as_bigdl(model); });
}

TEST_CASE("bigdl: a cut-off model is refused, and damage never gets past an Error") {
  const std::string file = read_file(fixture("bigdl/graph.bigdl"));
  for (std::size_t size = 100; size <= file.rfind("SNAPSHOT"); size += 7) {
    check_error(ErrorCode::corrupt, "cut off", [&] { std::ignore = loaded(file.substr(0, size)); });
  }
  check_flips_survive_a_copy(file, 5, [](const Checkpoint& read) { return as_bigdl(read); });
}

TEST_CASE("bigdl: the check of a copy does not depend on names that the format cannot hold") {
  const TemporaryFolder folder;
  const Checkpoint renamed = select(load(fixture("bigdl/graph.bigdl")), {.renames = {{"weight", "kernel"}}});
  CHECK(convert(renamed, folder / "a.bigdl", {.check = true}).tensors == renamed.tensors().size());
}

}  // namespace
}  // namespace tensorctl::testing
