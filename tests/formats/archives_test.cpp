// torch.export, tar archives, joblib and PaddlePaddle.
#include "support/expected.h"

namespace tensorctl::testing {
namespace {

TEST_CASE("archives: torch.export gives its weights, constants and graph") {
  const Checkpoint program = check_fixture("archives/model.pt2", "pt2", VerifyStatus::ok);
  CHECK(program.at("head.weight").storage == program.at("embed.weight").storage);
  Graph graph = program.graph.value_or(Graph());
  CHECK(graph.inputs == std::vector<std::string>{"ids"});
  CHECK(node_making(graph, "matmul").inputs == std::vector<std::string>{"embedding", "turned"});
  CHECK(node_making(graph, "softmax").op == "aten.softmax.int");
  CHECK(attribute_named(node_making(graph, "softmax"), "dim").value == Value(-1));

  const std::string file = read_file(fixture("archives/model.pt2"));
  const Checkpoint changed = loaded(with_replaced(file, "\"dtype\": 13", "\"dtype\": 99"), {.verify = false});
  check_blocked(changed, changed.tensors().front().name, ErrorCode::unsupported, "type 99");
  check_error(ErrorCode::corrupt, "CRC",
              [&] { std::ignore = loaded(with_replaced(file, "\"dtype\": 13", "\"dtype\": 99")); });
  check_error(ErrorCode::corrupt, "cut off", [&] { std::ignore = loaded(file.substr(0, file.size() / 2)); });
}

TEST_CASE("archives: a .nemo file gives its state dict, and names its other members") {
  for (const std::string name : {"archives/plain.nemo", "archives/gzip.nemo"}) {
    const Checkpoint model = check_fixture(name, "pytorch", VerifyStatus::ok);
    CHECK(model.origin.files.size() == 1);
    CHECK(contains(model.origin.notes.at(0), "model_config.yaml"));
    const std::string file = read_file(fixture(name));
    check_expected(loaded(file), name);
    check_error(ErrorCode::corrupt, "incomplete download",
                [&] { std::ignore = loaded(file.substr(0, file.size() / 2)); });
  }
  const TemporaryFolder folder;
  fs::copy_file(fixture("archives/gzip.nemo"), folder / "m.nemo");
  flip_byte(folder / "m.nemo", fs::file_size(folder / "m.nemo") - 6);
  check_refused(folder / "m.nemo", ErrorCode::corrupt, "checksum mismatch");
}

TEST_CASE("archives: any folder opens from inside a tar") {
  const TemporaryFolder folder;
  const auto pack = [&](const std::string& arguments) { REQUIRE(run_shell(folder, "tar " + arguments).status == 0); };
  pack("czf zero.tgz -C '" + fixture("deepspeed").string() + "' zero3");
  check_expected(load(folder / "zero.tgz"), "deepspeed/zero3");
  CHECK((verify(folder / "zero.tgz").status == VerifyStatus::ok));

  pack("cf two.tar -C '" + fixture("deepspeed").string() + "' zero2");
  CHECK(contains(load(folder / "two.tar").origin.unread.at(0).detail, "global_step1"));
  pack("cf keras.tar -C '" + fixture("hdf5").string() + "' latest.h5");
  check_expected(load(folder / "keras.tar"), "hdf5/latest.h5");

  pack("cf nested.tar zero.tgz");
  check_refused(folder / "nested.tar", ErrorCode::unsupported, "archive inside an archive");
  write_file(folder / "pieces/mp_rank_00/model_weights.ckpt", "x");
  pack("cf pieces.nemo -C pieces .");
  check_refused(folder / "pieces.nemo", ErrorCode::unsupported, "parallelism");
  fs::resize_file(folder / "nested.tar", (fs::file_size(folder / "zero.tgz") + 1023) / 512 * 512);
  check_refused(folder / "nested.tar", ErrorCode::corrupt, "cut off after a member");
}

TEST_CASE("archives: joblib, plain and compressed") {
  const Checkpoint plain = check_fixture("archives/plain.joblib", "joblib", VerifyStatus::unchecked);
  CHECK(*plain.metadata.find("n_iter") == Value(12));
  CHECK(plain.metadata.find("labels")->find_items()->at(0) == Value("a"));
  check_fixture("archives/zlib.joblib", "joblib", VerifyStatus::ok);
  for (const std::string name : {"archives/plain.joblib", "archives/zlib.joblib"}) {
    const std::string file = read_file(fixture(name));
    check_error(ErrorCode::corrupt, "cut off", [&] { std::ignore = loaded(file.substr(0, file.size() - 40)); });
  }
}

TEST_CASE("archives: PaddlePaddle, also under another name") {
  check_fixture("archives/model.pdparams", "paddle", VerifyStatus::unchecked);
  CHECK(*check_fixture("archives/nested.pdparams", "paddle", VerifyStatus::unchecked).metadata.find("epoch") ==
        Value(2));
  check_expected(loaded(read_file(fixture("archives/model.pdparams"))), "archives/model.pdparams");
}

TEST_CASE("archives: the large arrays of a plain pickle stay in the file") {
  // The fixture's array of 3 x 3 becomes one of 200 x 200.
  const std::string small = bytes_of(load(fixture("archives/model.pdparams")).at("weight"));
  const std::string large = raw(counting(40'000));
  std::string file = with_replaced(read_file(fixture("archives/model.pdparams")), "K\3K\3", "K\xc8K\xc8");
  file = with_replaced(file, "C\x24" + small, "B" + raw<std::uint32_t>({160'000}) + large);
  CHECK((bytes_of(loaded(file, {.limits = {.max_index_bytes = 100'000}}).at("weight")) == large));
}

}  // namespace
}  // namespace tensorctl::testing
