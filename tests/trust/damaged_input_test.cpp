#include <atomic>
#include <fstream>
#include <thread>

#include "io/local/write/local_transaction.h"
#include "support/fixtures.h"

namespace tensorctl::testing {
namespace {

Checkpoint three_tensors(std::size_t count = 5000) {
  const auto tensor = [&](std::string name, std::uint64_t seed) {
    return make_tensor(std::move(name), {static_cast<std::int64_t>(count)}, random_weights(count, seed));
  };
  return checkpoint_of({tensor("a", 1), tensor("b", 2), tensor("c", 3)});
}

/// Salvages into a new file, checks the values in it, and returns the names of the lost tensors.
std::string lost_by_salvaging(const fs::path& input, const Checkpoint& original) {
  const TemporaryFolder folder;
  const ConvertReport report = write_as(load(input, {.salvage = true}), folder / "out.tckpt", {.salvage = true});
  const Checkpoint rescued = load(folder / "out.tckpt");
  CHECK(rescued.tensors().size() + report.lost.size() == original.tensors().size());
  for (const Tensor& tensor : rescued.tensors()) CHECK((bytes_of(tensor) == bytes_of(original.at(tensor.name))));
  std::string names;
  for (const LostTensor& lost : report.lost) names += lost.name;
  return names;
}

TEST_CASE("salvage: a damaged tensor is named, and the others are copied") {
  const Checkpoint original = three_tensors();
  for (const std::string name : {"m.tckpt", "m.pt", "m.npz", "m.index"}) {
    CAPTURE(name);
    const TemporaryFolder folder;
    write_as(original, folder / name);
    const fs::path data = folder / (name == "m.index" ? "m.data-00000-of-00001" : name);
    write_file(data, with_replaced(read_file(data), bytes_of(original.at("b")).substr(400, 8), "damaged!"));
    CHECK(lost_by_salvaging(folder / name, original) == "b");
    check_error(ErrorCode::lossy, "would be lost",
                [&] { write_as(load(folder / name), folder / "out.tckpt", {.strict = true, .salvage = true}); });
    CHECK(error_of([&] { write_as(load(folder / name), folder / "out.tckpt"); }).code() == ErrorCode::corrupt);
  }
}

TEST_CASE("salvage: ties share the fate of their values, and a graph that needs them is dropped") {
  Checkpoint original = three_tensors();
  original.add(original.at("b").tied_as("t"));
  original.graph = Graph{.nodes = {{"Add", {"a", "b"}, {"y"}}}};
  const TemporaryFolder folder;
  write_file(folder / "m.tckpt", with_replaced(saved(original), bytes_of(original.at("b")).substr(0, 8), "damaged!"));
  CHECK(lost_by_salvaging(folder / "m.tckpt", original) == "bt");

  const Outcome outcome = run_shell(folder, "tensorctl convert m.tckpt out.tckpt --salvage --json");
  CHECK(outcome.status == 0);
  CHECK(contains(outcome.err, "tensor \"b\" lost: checksum mismatch"));
  CHECK(contains(outcome.err, "dropped the graph"));
  CHECK(contains(outcome.out, "\"lost\""));
  CHECK(contains(run_shell(folder, "tensorctl convert m.tckpt none.tckpt --salvage --include b").err,
                 "no tensor is left"));
}

TEST_CASE("salvage: safetensors with gaps, trailing bytes, overlaps or a cut") {
  const auto entry = [](const std::string& name, int begin) {
    return "\"" + name + R"(":{"dtype":"U8","shape":[2],"data_offsets":[)" + std::to_string(begin) + "," +
           std::to_string(begin + 2) + "]}";
  };
  const auto bytes = [](const std::string& name) { return make_tensor(name, DType::u8, {2}, mapped(name + name)); };
  const auto lost = [&](int b, int c, std::string_view data) {
    const TemporaryFolder folder;
    write_file(folder / "m",
               safetensors_file("{" + entry("a", 0) + "," + entry("b", b) + "," + entry("c", c) + "}", data));
    CHECK(error_of([&] { (void)load(folder / "m"); }).code() == ErrorCode::corrupt);
    return lost_by_salvaging(folder / "m", checkpoint_of({bytes("a"), bytes("b"), bytes("c")}));
  };
  CHECK(lost(3, 7, "aa.bb..cc") == "");
  CHECK(lost(2, 4, "aabbcc...") == "");
  CHECK(lost(2, 4, "aabbc") == "c");
  CHECK(lost(2, 4, "aa") == "bc");
  CHECK(lost(2, 3, "aabcc") == "bc");
}

TEST_CASE("salvage: missing and cut shards") {
  const Checkpoint original = three_tensors();
  const TemporaryFolder folder;
  write_as(original, folder.path(), {.shard_bytes = 25'000});
  fs::remove(folder / "model-00001-of-00003.safetensors");
  CHECK(lost_by_salvaging(folder.path(), original) == "a");
  fs::resize_file(folder / "model-00003-of-00003.safetensors", 1000);
  CHECK(lost_by_salvaging(folder.path(), original) == "ac");
}

TEST_CASE("input: one that changes or shrinks while it is read gives an error and no output") {
  for (const std::string name : {"m.tckpt", "m.safetensors", "m.pt", "m.npz", "m.gguf", "m.onnx"}) {
    for (const bool shrinks : {false, true}) {
      INFO(name, shrinks ? " shrinks" : " changes");
      const TemporaryFolder folder;
      const fs::path path = folder / name;
      write_as(three_tensors(), path);
      // File times are only as fine as the system's tick.
      fs::last_write_time(path, fs::last_write_time(path) - std::chrono::seconds(1));
      const Checkpoint checkpoint = load(path);
      if (shrinks) {
        fs::resize_file(path, 30'000);
      } else {
        std::fstream(path, std::ios::in | std::ios::out | std::ios::binary).seekp(30'000) << "changed";
      }
      for (const std::string output :
           {"out.tckpt", "out.safetensors", "out.pt", "out.npz", "out.gguf", "out.onnx", "out.index"}) {
        CAPTURE(output);
        CHECK(error_of([&] { write_as(checkpoint, folder / output); }).file() == path.string());
      }
      CHECK(error_of([&] { (void)inspect(checkpoint, {.hash = true}); }).file() == path.string());
      CHECK(error_of([&] { (void)diff(checkpoint, three_tensors()); }).file() == path.string());
      CHECK(folder.names().size() == 1);
    }
  }
}

TEST_CASE("input: one that is replaced while it is open keeps its old values") {
  const TemporaryFolder folder;
  write_as(three_tensors(), folder / "m.safetensors");
  const Checkpoint checkpoint = load(folder / "m.safetensors");
  write_as(three_tensors(10), folder / "m.safetensors");
  CHECK(diff(checkpoint, three_tensors()).equal);
}

TEST_CASE("writers: a set is not put in place while another writer has its turn") {
  const TemporaryFolder folder;
  std::optional<FolderClaim> other(std::in_place, folder.path());
  other->take_turn();
  std::atomic<bool> is_staged = false;
  std::thread writer([&] {
    LocalTransaction transaction({.sync = false});
    transaction.create(folder / "part");
    transaction.create(folder / "index");
    is_staged = true;
    transaction.commit();
  });
  while (!is_staged) std::this_thread::yield();
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  CHECK(!fs::exists(folder / "part"));
  other.reset();
  writer.join();
  CHECK(folder.names() == std::vector<std::string>{"index", "part"});
}

TEST_CASE("leftovers: a commit removes those of dead writers of the same output, and no others") {
  const TemporaryFolder folder;
  const std::vector<std::string> foreign = {".m.safetensors.0123abcd.tmp",
                                            ".other.safetensors.0123abcd0.tensorctl.tmp"};
  for (const std::string& name : foreign) write_file(folder / name, "x");
  write_file(folder / ".m-00002-of-00007.safetensors.0123abcd1.tensorctl.tmp", "x");
  write_file(folder / ".m.safetensors.index.json.0123abcd2.tensorctl.tmp/preview", "x");
  // On a network, only its age shows that a file's writer is dead.
  for (const std::string& name : folder.names())
    fs::last_write_time(folder / name, fs::last_write_time(folder / name) - std::chrono::hours(25));

  LocalTransaction alive({.overwrite = true, .sync = false});
  alive.create(folder / "m.safetensors");
  const fs::path staged = alive.preview().value().key();
  write_as(three_tensors(10), folder / "m.safetensors");
  CHECK(fs::exists(staged));
  alive.commit();
  CHECK(folder.names() == std::vector<std::string>{foreign[0], foreign[1], "m.safetensors"});
}

TEST_CASE("damage: a shard that is a named pipe is refused, not waited for") {
  const TemporaryFolder folder;
  write_file(folder / "model.safetensors.index.json", R"({"weight_map": {"w": "pipe"}})");
  REQUIRE(run_shell(folder, "mkfifo pipe").status == 0);
  check_error(ErrorCode::corrupt, "named pipe", [&] { (void)load(folder.path()); });
}

TEST_CASE("damage: a dtype without a sign cannot be negated") {
  for (const DType dtype : {DType::boolean, DType::f8_e8m0}) {
    Tensor tensor = make_tensor("t", dtype, {1}, mapped("\x01"));
    tensor.negate = true;
    check_error(ErrorCode::corrupt, "no sign", [&] { (void)bytes_of(tensor); });
  }
}

}  // namespace
}  // namespace tensorctl::testing
