#include "codec/crc32c.h"
#include "containers/protobuf/wire_builder.h"
#include "formats/tensorflow/sorted_table.h"
#include "support/fixtures.h"

namespace tensorctl::testing {
namespace {

using Strings = std::vector<std::string>;

const std::string kernel_name = "kernel/.ATTRIBUTES/VARIABLE_VALUE";

/// Rewrites the header of a bundle's index.
void set_header(const fs::path& index, const std::string& header) {
  tensorflow::Table table = tensorflow::read_table(*unmapped(read_file(index)), {});
  table[""] = header;
  write_file(index, tensorflow::encode_table(table));
}

TEST_CASE("tensorflow: CRC-32C is the same by instruction, by table and in parts") {
  CHECK(tensorflow::crc32c(std::as_bytes(std::span("123456789", 9))) == 0xe306'9283);
  const std::string data = random_bytes(40'000, 1);
  for (const std::size_t size : {0U, 1U, 7U, 8U, 9U, 12'287U, 12'288U, 12'313U, 39'999U}) {
    const Bytes bytes = std::as_bytes(std::span(data)).subspan(1, size);
    const Bytes second = bytes.subspan(size / 3);
    CHECK(tensorflow::crc32c(bytes) == tensorflow::portable_crc32c(bytes));
    CHECK(tensorflow::crc32c(bytes) == tensorflow::combine_crc32c(tensorflow::crc32c(bytes.first(size / 3)),
                                                                  tensorflow::crc32c(second), second.size()));
  }
}

TEST_CASE("tensorflow: a bundle opens by any of its names, with its slices joined") {
  for (const char* name :
       {"", "/checkpoint", "/model.ckpt-7", "/model.ckpt-7.index", "/model.ckpt-7.data-00001-of-00002"}) {
    CAPTURE(name);
    const Checkpoint model = load(fixture(std::string("tensorflow/partitioned") + name));
    CHECK(model.tensors().size() == 5);
    CHECK(read_values<float>(model.at("columns")) == counting(200));
    CHECK(read_strings(model.at("rows")) == Strings{"a", "bc", "d"});
    CHECK(read_strings(model.at("strings")) == Strings{"", "\377a", std::string(200, 'x')});
    CHECK(read_values<std::int64_t>(model.at("step")) == std::vector<std::int64_t>{7});
  }
  CHECK(verify(fixture("tensorflow/partitioned")).status == VerifyStatus::ok);

  const TemporaryFolder folder;
  copy_fixtures("tensorflow/partitioned", folder);
  fs::remove(folder / "checkpoint");
  CHECK(load(folder.path()).tensors().size() == 5);
  write_as(load(folder / "model.ckpt-7"), folder / "other.index");
  check_error(ErrorCode::invalid_argument, "several checkpoints", [&] { std::ignore = load(folder.path()); });
}

TEST_CASE("tensorflow: a checkpoint file that names another place is followed only inside its folder") {
  const TemporaryFolder folder;
  copy_fixtures("tensorflow/partitioned", folder);
  for (const char* path : {"/gone/model.ckpt-7", "../model.ckpt-7", R"(C:\\runs\\model.ckpt\0557)"}) {
    write_file(folder / "checkpoint", std::string("model_checkpoint_path: \"") + path + "\"\n");
    CHECK(fs::path(load(folder.path()).origin.files.at(0).path).parent_path() == folder.path());
  }
  write_file(folder / "checkpoint", "model_checkpoint_path: \"model.ckpt-8\"\n");
  check_error(ErrorCode::not_found, "model.ckpt-8.index", [&] { std::ignore = load(folder.path()); });
}

TEST_CASE("tensorflow: no flipped bit in a bundle changes a value") {
  const TemporaryFolder folder;
  copy_fixtures("tensorflow/partitioned", folder);
  const Checkpoint original = load(fixture("tensorflow/partitioned"));
  for (const char* name :
       {"model.ckpt-7.index", "model.ckpt-7.data-00000-of-00002", "model.ckpt-7.data-00001-of-00002"}) {
    const std::string file = read_file(folder / name);
    for_each_flip(file, 3, [&](const std::string& damaged) {
      write_file(folder / name, damaged);
      const std::optional<Checkpoint> model = unless_refused([&] { return load(folder / "model.ckpt-7"); });
      if (!model) return;
      check_same(*model, original);
      // Only the padding of the index's footer has no checksum.
      constexpr std::size_t footer_bytes = 48;
      CHECK(std::string_view(name).ends_with(".index"));
      CHECK(damaged.starts_with(file.substr(0, file.size() - footer_bytes)));
    });
    write_file(folder / name, file);
  }
}

TEST_CASE("tensorflow: what is wrong with a bundle is named") {
  const TemporaryFolder folder;
  copy_fixtures("tensorflow/partitioned", folder);
  const fs::path index = folder / "model.ckpt-7.index";
  const fs::path data = folder / "model.ckpt-7.data-00001-of-00002";
  const auto read = [&] { read_all_tensors(load(folder.path())); };
  SUBCASE("a changed value") {
    write_file(data, with_replaced(read_file(data), "xxx", "xyx"));
    check_error(ErrorCode::corrupt, "checksum mismatch", read);
    CHECK(read_strings(load(folder.path(), {.verify = false}).at("strings")).at(2).starts_with("xyx"));
  }
  SUBCASE("a missing data file") {
    fs::remove(data);
    CHECK(contains(inspect(load(folder.path())).notes.at(0), "00001-of-00002\" is missing"));
    check_error(ErrorCode::not_found, "is missing", read);
  }
  SUBCASE("a short data file") {
    fs::resize_file(data, 20);
    check_error(ErrorCode::corrupt, "cut off", read);
  }
  SUBCASE("a short index") {
    fs::resize_file(index, 100);
    check_error(ErrorCode::corrupt, "cut off", read);
  }
  SUBCASE("a newer version") {
    set_header(index, WireBuilder().integer(1, 2).bytes(3, WireBuilder().integer(2, 5).take()).take());
    check_error(ErrorCode::unsupported, "bundle version 5", read);
  }
  SUBCASE("the format from before bundles") {
    set_header(index, WireBuilder().bytes(1, "").take());
    check_error(ErrorCode::unsupported, "V1 checkpoint", read);
  }
}

TEST_CASE("tensorflow: a big-endian bundle is swapped") {
  const TemporaryFolder folder;
  write_as(checkpoint_of({make_tensor<std::int32_t>("w", {1}, {0x0102'0304})}), folder / "a.index");
  set_header(folder / "a.index", WireBuilder().integer(1, 1).integer(2, 1).take());
  CHECK(read_values<std::int32_t>(load(folder / "a").at("w")) == std::vector{0x0403'0201});
}

TEST_CASE("tensorflow: written bundles keep every tensor, and an iterator too") {
  const TemporaryFolder folder;
  copy_fixtures("tensorflow/partitioned", folder);
  write_as(load(folder.path()), folder / "model.ckpt-7", {.format = "tensorflow", .strict = true});
  CHECK(folder.names() == Strings{"checkpoint", "model.ckpt-7.data-00000-of-00001", "model.ckpt-7.index"});
  check_same(load(folder.path()), load(fixture("tensorflow/partitioned")));

  const Checkpoint with_iterator = load(fixture("tensorflow/iterator"));
  write_as(through_native(with_iterator), folder / "b.index", {.strict = true});
  check_same(load(folder / "b"), with_iterator);

  Checkpoint many = checkpoint_of({make_tensor("long", {700'000}, counting(700'000))});
  for (int index = 0; index < 2000; ++index)
    many.add(make_tensor<int>(std::string(200, 'k') + std::to_string(index), {}, {index}));
  write_as(many, folder / "many/", {.format = "tensorflow"});
  CHECK(diff(load(folder / "many"), many).equal);
}

TEST_CASE("tensorflow: the constants of a frozen graph are tensors, and their last value repeats") {
  Checkpoint model = load(fixture("tensorflow/frozen.pb"));
  CHECK(read_values<float>(model.at("weight")) == counting(8));
  CHECK(read_values<std::int8_t>(model.at("repeated")) == std::vector<std::int8_t>{1, -2, -2, -2});
  CHECK(read_values<std::complex<float>>(model.at("complex")) ==
        std::vector<std::complex<float>>{{0, 1}, {2, 3}, {2, 3}});
  CHECK(read_strings(model.at("strings")) == Strings{"a", "b", "b"});
  CHECK(read_values<float>(cast(model.at("filled"), DType::f32)) == std::vector(100'000, 0.5F));
  CHECK(node_making(*model.graph, "y").inputs == Strings{"split", "split:1"});
  CHECK(node_making(*model.graph, "split").outputs == Strings{"split", "split:1"});
  CHECK(attribute_named(node_making(*model.graph, "x"), "shape").value == Value(List{{-1, 2}}));
  check_same(through_native(model), model);

  const std::string file = read_file(fixture("tensorflow/frozen.pb"));
  check_error(ErrorCode::corrupt, "cut off", [&] { std::ignore = loaded(file.substr(0, file.size() / 2)); });
  check_flips_survive_a_copy(file, 1, [](const Checkpoint& read) { return saved(read); });
}

TEST_CASE("tensorflow: a SavedModel has its variables, its functions and its signature") {
  const TemporaryFolder folder;
  copy_fixtures("tensorflow/saved_model", folder);
  const Checkpoint model = load(folder.path());
  CHECK(read_values<float>(model.at(kernel_name)) == counting(40));
  CHECK(read_values<float>(model.tensors().back()) == counting(20));
  CHECK(model.tensors().size() == 3);
  CHECK(model.graph->inputs == Strings{"serving_default_x"});
  CHECK(model.graph->functions.size() == 4);
  check_error(ErrorCode::lossy, "the graph needs",
              [&] { write_as(select(model, {.exclude = {kernel_name}}), folder / "a.tckpt"); });

  const std::string file = read_file(folder / "saved_model.pb");
  check_error(ErrorCode::corrupt, "cut off", [&] { std::ignore = loaded(file.substr(0, 100)); });
  check_error(ErrorCode::unsupported, "schema version 2", [&] { std::ignore = loaded("\x08\x02" + file.substr(2)); });
  fs::remove_all(folder / "variables");
  check_error(ErrorCode::not_found, "variables.index", [&] { std::ignore = load(folder.path()); });
}

}  // namespace
}  // namespace tensorctl::testing
