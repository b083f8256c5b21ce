#include "catalog/open.h"
#include "containers/protobuf/wire_builder.h"
#include "formats/onnx/onnx_writer.h"
#include "io/local/write/local_transaction.h"
#include "support/fixtures.h"

namespace tensorctl::testing {
namespace {

using Floats = std::vector<float>;
using Names = std::vector<std::string>;

Checkpoint onnx_sample() { return load(fixture("onnx/everything.onnx")); }

std::string as_onnx(Checkpoint checkpoint) {
  const TemporaryFolder folder;
  write_as(std::move(checkpoint), folder / "out.onnx", {.strict = true});
  return read_file(folder / "out.onnx");
}

/// A model whose graph has these fields.
std::string model_with(const std::string& graph, std::int64_t ir_version = 10) {
  return WireBuilder().integer(1, ir_version).bytes(7, graph).bytes(8, WireBuilder().integer(2, 21).take()).take();
}

std::string with_external_data(const std::string& location, const std::string& offset = "0") {
  WireBuilder tensor;
  tensor.integer(1, 1).integer(2, 2).bytes(8, "w").bytes(13,
                                                         WireBuilder().bytes(1, "location").bytes(2, location).take());
  tensor.bytes(13, WireBuilder().bytes(1, "offset").bytes(2, offset).take()).integer(14, 1);
  return model_with(WireBuilder().bytes(5, tensor.take()).take());
}

TEST_CASE("onnx: tensors are found in initializers, constants, branches and functions") {
  Checkpoint model = onnx_sample();
  CHECK(read_values<float>(model.at("weight")) == counting(6));
  CHECK(read_values<float>(model.at("bias")) == Floats{40, 41, 42});
  CHECK(read_values<float>(model.at("gain")) == Floats{30, 31, 32});
  CHECK(read_values<float>(model.at("flat")) == Floats{0, 1, 2});
  CHECK(read_values<float>(model.at("coordinates")) == Floats{0, 1, 0, 2, 0, 0, 0, 0, 3});
  CHECK(read_values<float>(model.at("w")) == Floats{20, 21, 22});
  CHECK(read_values<float>(model.at("w#2")) == Floats{10, 11, 12});
  CHECK(attribute_named(node_making(*model.graph, "y"), "then_branch").graphs.at(0).nodes.at(0).inputs ==
        Names{"scaled", "w#2"});
  CHECK(node_making(*model.graph, "clipped").inputs == Names{"mixed", "", "limit"});
  CHECK(*model.metadata.find("author") == Value("Zoë"));
  CHECK(read_values<float>(load(fixture("onnx/training.onnx")).at("rate")) == Floats{5});
}

TEST_CASE("onnx: typed fields give the bytes of raw data") {
  const Checkpoint model = load(fixture("onnx/typed_fields.onnx"));
  for (const Checkpoint& each : {model, loaded(as_onnx(model))}) {
    CHECK(read_values<float>(each.at("f32")) == Floats{1.5F, -2});
    CHECK(read_values<double>(each.at("f64")) == std::vector{1.5, -2.0});
    CHECK(read_values<float>(cast(each.at("f16"), DType::f32)) == Floats{1.5F, -2});
    CHECK(bytes_of(each.at("i8")) == "\x80\x7f");
    CHECK(read_values<std::int64_t>(each.at("i64")) == std::vector<std::int64_t>{INT64_MIN, 7});
    CHECK(read_values<std::uint32_t>(each.at("u32")) == std::vector{UINT32_MAX});
    CHECK(bytes_of(each.at("i4")) == "\x78\x0f");
    CHECK(read_strings(each.at("string")) == Names{"", "\377a"});
    CHECK(each.at("empty").shape == Shape{0, 2});
  }
}

TEST_CASE("onnx: a trip through a native file gives the same bytes, unknown fields included") {
  for (const char* name : {"onnx/everything.onnx", "onnx/training.onnx"}) {
    CHECK((as_onnx(through_native(load(fixture(name)))) == read_file(fixture(name))));
  }
  const auto future = [](WireBuilder& message) { return message.bytes(900, "future").take(); };
  const std::string attribute = future(WireBuilder().bytes(1, "a").fixed32(2, 0x7f80'0001).integer(20, 1));
  const std::string node = future(WireBuilder().bytes(2, "y").bytes(3, "").bytes(4, "Op").bytes(5, attribute));
  const std::string tensor = future(WireBuilder().integer(2, 2).bytes(8, "w").bytes(9, "x"));
  const std::string graph = future(WireBuilder().bytes(1, node).bytes(5, tensor));
  const std::string file =
      future(WireBuilder().verbatim(model_with(graph)).bytes(14, future(WireBuilder().bytes(1, "key"))));
  CHECK((as_onnx(through_native(loaded(file))) == file));
}

TEST_CASE("onnx: no old name is left after renaming") {
  const Selection renames{
      .renames = {{"^weight$", "kernel"}, {"^limit$", "most"}, {"^bias$", "shift"}, {"^gain$", "factor"}}};
  const std::string file = as_onnx(through_native(select(onnx_sample(), renames)));
  for (const char* old_name : {"weight", "limit", "bias", "gain"}) CHECK_FALSE(contains(file, old_name));
  Checkpoint renamed = loaded(file);
  CHECK(node_making(*renamed.graph, "sum").inputs == Names{"product", "shift", "flat"});
  CHECK(diff(renamed, select(onnx_sample(), renames)).equal);
  CHECK_FALSE(
      contains(as_onnx(select(load(fixture("onnx/training.onnx")), {.renames = {{"weight", "kernel"}}})), "weight"));
}

TEST_CASE("onnx: a graph is not broken silently") {
  const TemporaryFolder folder;
  for (const char* name : {"weight", "gain", "w#2"}) {
    check_error(ErrorCode::lossy, "the graph needs",
                [&] { write_as(select(onnx_sample(), {.exclude = {name}}), folder / "a.onnx"); });
  }
  check_error(ErrorCode::lossy, Remedy::store_as,
              [&] { write_as(onnx_sample(), folder / "a.onnx", {.cast = DType::f16}); });
  check_error(ErrorCode::lossy, "did not come from ONNX",
              [&] { write_as(load(fixture("tensorflow/frozen.pb")), folder / "a.onnx", {.strict = true}); });
  write_as(onnx_sample(), folder / "a.onnx", {.cast = DType::f16, .allow = {LossKind::graph}});
  CHECK(load(folder / "a.onnx").at("w#2").dtype == DType::f16);
}

TEST_CASE("onnx: what a program changes in the graph is written") {
  Checkpoint model = onnx_sample();
  attribute_named(node_making(*model.graph, "scaled"), "alpha").value = 0.5;
  model.graph->nodes.push_back(
      {.op = "Pad", .inputs = {"y", "extra"}, .outputs = {"z"}, .attributes = {{"axes", List{{0, 1}}}}});
  model.add(make_tensor<float>("extra", {1}, {1}));
  CHECK(diff(loaded(as_onnx(model)), model).equal);
  CHECK(diff(onnx_sample(), model).graph_changes ==
        Names{R"(changed node "scaled" attribute "alpha": 0.0 -> 0.5)", R"(added node "z": "Pad")"});
  model.graph->nodes.back().attributes[0].value = List{{0, "x"}};
  check_error(ErrorCode::unsupported, "mixed values", [&] { as_onnx(model); });
}

TEST_CASE("onnx: the order of nodes changes neither the names of tensors nor the diff") {
  const auto conditional = [](const std::string& output) {
    const std::string tensor = WireBuilder().integer(2, 2).bytes(8, "w").bytes(9, output).take();
    const std::string attribute = WireBuilder().bytes(1, "body").bytes(6, WireBuilder().bytes(5, tensor).take()).take();
    return WireBuilder()
        .bytes(1, WireBuilder().bytes(2, output).bytes(3, "same").bytes(4, "If").bytes(5, attribute).take())
        .take();
  };
  CHECK(diff(loaded(model_with(conditional("a") + conditional("b"))),
             loaded(model_with(conditional("b") + conditional("a"))))
            .equal);
}

TEST_CASE("onnx: external data keeps its ties, and is followed through links") {
  const TemporaryFolder folder;
  fs::create_symlink(fixture("onnx/external.onnx"), folder / "external.onnx");
  fs::create_symlink(fixture("onnx/external.onnx.data"), folder / "external.onnx.data");
  write_as(through_native(load(folder.path())), folder / "out.onnx", {.strict = true});
  const Checkpoint copy = load(folder / "out.onnx");
  CHECK(read_values<float>(copy.at("weight")) == counting(6));
  CHECK(copy.at("tied").storage == copy.at("weight").storage);
  CHECK(fs::file_size(folder / "out.onnx.data") == 24);
  check_error(ErrorCode::invalid_argument, "cannot be a pipe", [&] { write_as(copy, "-", {.format = "onnx"}); });
}

TEST_CASE("onnx: a model that is too long gets aligned external data") {
  const TemporaryFolder folder;
  const Checkpoint model =
      checkpoint_of({make_tensor("a", {300}, counting(300)), make_tensor("small", {2}, counting(2)),
                     make_tensor("b", {1 << 18}, counting(1 << 18))});
  LocalTransaction transaction({.sync = false});
  const SaveOptions options;
  onnx::write_model(model, {transaction, folder / "m.onnx", options, {}, false, catalog_opener}, 2000);
  transaction.commit();
  CHECK(read_file(folder / "m.onnx.data").find(bytes_of(model.at("b"))) == 65536);
  CHECK(contains(read_file(folder / "m.onnx"), bytes_of(model.at("small"))));
  CHECK(diff(load(folder / "m.onnx"), model).equal);
}

TEST_CASE("onnx: a missing or short data file leaves the tensors listed") {
  const TemporaryFolder folder;
  fs::copy(fixture("onnx/external.onnx"), folder.path());
  CHECK(contains(inspect(load(folder / "external.onnx")).notes.at(0), "\"external.onnx.data\" is missing"));
  CHECK(verify(folder / "external.onnx").status == VerifyStatus::missing);
  write_file(folder / "external.onnx.data", "\x07 short");
  const Checkpoint model = load(folder / "external.onnx");
  CHECK(bytes_of(model.at("odd")) == "\x07");
  check_error(ErrorCode::corrupt, "cut off", [&] { read_all_tensors(model); });
  check_error(ErrorCode::not_found, "by its path",
              [&] { read_all_tensors(loaded(read_file(folder / "external.onnx"))); });
}

TEST_CASE("onnx: bad files are refused by their cause") {
  for (const char* location : {"/weights.bin", "../weights.bin", "a/../../weights.bin"}) {
    check_error(ErrorCode::corrupt, "outside the model's folder",
                [&] { std::ignore = loaded(with_external_data(location)); });
  }
  check_error(ErrorCode::corrupt, "not a number", [&] { std::ignore = loaded(with_external_data("w", "-1")); });
  check_error(ErrorCode::unsupported, "IR version 99", [&] { std::ignore = loaded(model_with("", 99)); });
  const auto with_tensor = [](WireBuilder& tensor) {
    read_all_tensors(loaded(model_with(WireBuilder().bytes(5, tensor.take()).take())));
  };
  check_error(ErrorCode::unsupported, "element type 77", [&] { with_tensor(WireBuilder().integer(2, 77)); });
  check_error(ErrorCode::corrupt, "needs 4 bytes", [&] { with_tensor(WireBuilder().integer(2, 1).bytes(9, "abc")); });
  check_error(ErrorCode::corrupt, "needs 1 value", [&] { with_tensor(WireBuilder().integer(2, 6).bytes(5, "\1\2")); });

  std::string graph;
  for (int depth = 0; depth < 300; ++depth) {
    graph = WireBuilder().bytes(1, WireBuilder().bytes(5, WireBuilder().bytes(6, graph).take()).take()).take();
  }
  check_error(ErrorCode::limit, "max_nesting", [&] { std::ignore = loaded(model_with(graph)); });
}

TEST_CASE("onnx: every cut is refused, and damage never gets past an Error") {
  const std::string file = read_file(fixture("onnx/training.onnx"));
  // What follows the opsets is optional, and a file that ends just there cannot be told from a whole one.
  std::size_t accepted = 0;
  for (std::size_t size = 1; size < file.size(); ++size) {
    try {
      std::ignore = load(unmapped(file.substr(0, size)), "cut.onnx");
      ++accepted;
    } catch (const Error& error) {
      CHECK(error.code() == ErrorCode::corrupt);
    }
  }
  CHECK(accepted == 1);
  check_flips_survive_a_copy(read_file(fixture("onnx/everything.onnx")), 2, as_onnx);
  check_flips_survive_a_copy(read_file(fixture("onnx/typed_fields.onnx")), 1, as_onnx);
}

}  // namespace
}  // namespace tensorctl::testing
