#include <cmath>

#include "support/support.h"

namespace tensorctl::testing {
namespace {

using Names = std::vector<std::string>;

TEST_CASE("convert: a cast keeps ties and views, and leaves other dtypes alone") {
  const TemporaryFolder folder;
  const Tensor weight = make_tensor<float>("weight", {2, 2}, {0.1F, 1, 1e-9F, -INFINITY});
  const Tensor norm = make_tensor<float>("norm", {1}, {0.1F});
  const Checkpoint original = checkpoint_of({weight, weight.tied_as("tied"), view_of(weight, "column", {2}, {2}, 1),
                                             norm, norm.tied_as("with_norm"), make_tensor<int>("ids", {1}, {70000}),
                                             make_tensor("q.w", DType::f8_e5m2, {1}, mapped("a")),
                                             make_tensor<float>("q.w_scale", {}, {1e-9F}), every_feature().at("coo")});
  const ConvertReport report =
      convert(original, folder / "a.tckpt", {.save = {.keep_precision = {"norm"}}, .cast = DType::f16});
  const Checkpoint result = load(folder / "a.tckpt");
  CHECK(bytes_of(result.at("tied")) == raw<std::uint16_t>({0x2E66, 0x3C00, 0, 0xFC00}));
  CHECK(bytes_of(result.at("column")) == raw<std::uint16_t>({0x3C00, 0xFC00}));
  CHECK(bytes_of(result.at("coo")) == raw<std::uint16_t>({0, 0x4800, 0, 0x4700}));
  CHECK(result.storage_ids() == original.storage_ids());
  for (const char* name : {"norm", "with_norm", "ids", "q.w", "q.w_scale"})
    CHECK(bytes_of(result.at(name)) == bytes_of(original.at(name)));
  CHECK(report.cast_rounding.tensors == 4);
  CHECK(report.cast_rounding.flushed_to_zero == 1);
  CHECK(report.cast_rounding.max_abs == double{0.1F} - 0.0999755859375);
}

TEST_CASE("convert: overflow in a cast is an error, but only in values that a tensor has") {
  const TemporaryFolder folder;
  const Tensor weight = make_tensor<float>("weight", {3}, {1, 65520, 2});
  check_error(ErrorCode::lossy, "tensor \"weight\": 1 value would overflow f16, such as 65520",
              [&] { convert(checkpoint_of({weight}), folder / "a.tckpt", {.cast = DType::f16}); });
  CHECK(folder.names().empty());
  convert(checkpoint_of({view_of(weight, "ends", {2}, {2}, 0)}), folder / "a.tckpt", {.cast = DType::f16});
  CHECK(bytes_of(load(folder / "a.tckpt").at("ends")) == raw<std::uint16_t>({0x3C00, 0x4000}));
}

TEST_CASE("convert: losses are named, and are errors when strict") {
  const TemporaryFolder folder;
  const Checkpoint checkpoint = select(every_feature(), {{"weight", "tied"}});
  ConvertOptions options{.strict = true, .allow = {LossKind::graph, LossKind::sharing}};
  check_error(ErrorCode::lossy, Remedy::allow, [&] { convert(checkpoint, folder / "a.safetensors", options); });
  CHECK(folder.names().empty());
  options.allow.push_back(LossKind::metadata);
  CHECK(convert(checkpoint, folder / "a.safetensors", options).losses.size() == 3);
  const Checkpoint result = load(folder / "a.safetensors");
  CHECK(read_values<float>(result.at("tied")) == counting(24));
  CHECK(*result.metadata.find("epoch") == Value("3"));
}

TEST_CASE("convert: the device label of indexed slices is a loss outside .tckpt") {
  const TemporaryFolder folder;
  const Sparse parts{.values = make_tensor<float>("", {1, 1}, {2}),
                     .indices = make_tensor<std::int64_t>("", {1, 1}, {0}),
                     .device = "cuda:0"};
  const Checkpoint slices =
      checkpoint_of({{.name = "rows", .shape = {2, 1}, .sparse = std::make_shared<Sparse>(parts)}});
  check_error(ErrorCode::lossy, "device label", [&] { convert(slices, folder / "a.pt", {.strict = true}); });
  CHECK(convert(slices, folder / "a.tckpt").losses.empty());
}

TEST_CASE("convert: a graph is not written broken") {
  const TemporaryFolder folder;
  const Checkpoint partial = select(every_feature(), {.exclude = {"scalar"}});
  check_error(ErrorCode::lossy, "the graph needs the tensor \"scalar\"", [&] { convert(partial, folder / "a.tckpt"); });
  check_error(ErrorCode::lossy, Remedy::store_as,
              [&] { convert(every_feature(), folder / "a.tckpt", {.cast = DType::f16}); });
  convert(partial, folder / "a.tckpt", {.allow = {LossKind::graph}});
  CHECK_FALSE(load(folder / "a.tckpt").graph);
  convert(select(every_feature(), {.exclude = {"zeros"}}), folder / "b.tckpt");
  CHECK(load(folder / "b.tckpt").graph);
}

TEST_CASE("convert: a model folder keeps its other files, and loses its stale weights") {
  const TemporaryFolder folder;
  const Checkpoint model =
      checkpoint_of({make_tensor("a", {100}, counting(100)), make_tensor("b", {101}, counting(101))});
  convert(model, folder / "in/");
  write_file(folder / "in/config.json", "config");
  write_file(folder / "in/pooling/config.json", "pooling");
  write_file(folder / "in/tf_model.h5", "other weights");
  write_file(folder / "in/.git/HEAD", "hidden");

  convert(load(folder / "in"), folder / "out", {.shard_bytes = 600});
  CHECK(folder.names("out") == Names{"config.json", "model-00001-of-00002.safetensors",
                                     "model-00002-of-00002.safetensors", "model.safetensors.index.json", "pooling"});
  CHECK(fs::file_size(folder / "out/model-00002-of-00002.safetensors") <= 600);
  CHECK(read_file(folder / "out/pooling/config.json") == "pooling");
  CHECK(diff(model, load(folder / "out")).equal);

  write_file(folder / "out/config.json", "edited");
  write_file(folder / "out/model.tckpt", "would be loaded first");
  write_file(folder / "out/optimizer.pt", "unrelated");
  check_error(ErrorCode::exists, "already exists", [&] { convert(load(folder / "in"), folder / "out"); });
  convert(load(folder / "in"), folder / "out", {.save = {.overwrite = true}});
  CHECK(folder.names("out") == Names{"config.json", "model.safetensors", "optimizer.pt", "pooling"});
  CHECK(read_file(folder / "out/config.json") == "edited");

  convert(load(folder / "out"), folder / "out", {.save = {.overwrite = true}, .shard_bytes = 1});
  CHECK_FALSE(fs::exists(folder / "out/model.safetensors"));
  CHECK(diff(model, load(folder / "out")).equal);
}

TEST_CASE("inspect: shared memory counts once, and the hash is that of the dense values") {
  const InspectReport report =
      inspect(select(every_feature(), {{"weight", "tied", "transposed", "empty", "bias"}}), {.hash = true});
  CHECK(report.storage_count == 2);
  CHECK(report.bytes == 104);
  CHECK(report.bytes_saved_by_sharing == 192);
  CHECK(report.tensors[1].shares == "weight");
  CHECK(report.tensors[1].xxh128 == report.tensors[0].xxh128);
  CHECK(report.tensors[2].xxh128 != report.tensors[0].xxh128);
  CHECK(report.tensors[4].xxh128 == "99aa06d3014798d86001c324468d497f");
  CHECK(report.graph->ops == std::map<std::string, std::uint64_t>{{"If", 1}, {"MatMul", 1}});
}

TEST_CASE("verify: reports every damaged tensor, and the padding too") {
  const TemporaryFolder folder;
  const Tensor first = make_tensor("first", {9000}, counting(9000));
  const std::string file =
      saved(checkpoint_of({first, first.tied_as("tied"), make_tensor("sound", {9001}, counting(9001)),
                           make_tensor("last", {9002}, counting(9002))}));
  const auto verify_changed = [&](const std::vector<std::size_t>& positions, const Selection& selection = {}) {
    std::string changed = file;
    for (const std::size_t position : positions) changed[position] ^= 1;
    write_file(folder / "a.tckpt", changed);
    return verify(folder / "a.tckpt", {.selection = selection});
  };
  CHECK(verify_changed({}).status == VerifyStatus::ok);
  Names damaged;
  for (const Error& problem : verify_changed({1000, 100'000}).problems) damaged.push_back(problem.tensor().value());
  CHECK(damaged == Names{"first", "tied", "last"});
  CHECK(verify_changed({1000}, {{"sound"}}).status == VerifyStatus::ok);
  CHECK(contains(verify_changed({30}).problems.at(0).what(), "padding"));
  CHECK(verify(folder / "none").status == VerifyStatus::missing);
}

}  // namespace
}  // namespace tensorctl::testing
