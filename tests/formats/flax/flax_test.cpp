#include "support/expected.h"

namespace tensorctl::testing {
namespace {

TEST_CASE("flax: files give what Flax restores") {
  const Checkpoint model = check_fixture("jax/model.msgpack", "flax", VerifyStatus::unchecked);
  CHECK(*model.metadata.find("step") == Value(7));
  CHECK(model.metadata.find("z")->find_items()->at(1) == Value(2.0));
  check_fixture("jax/checkpoint_7", "flax", VerifyStatus::unchecked);
  check_expected(loaded(read_file(fixture("jax/checkpoint_7"))), "jax/checkpoint_7");
}

TEST_CASE("flax: every cut is refused, and what follows the tree is unread") {
  const TemporaryFolder folder;
  const std::string file = read_file(fixture("jax/model.msgpack"));
  for (std::size_t size = 2; size < file.size(); ++size) {
    write_file(folder / "m.msgpack", file.substr(0, size));
    check_error(ErrorCode::corrupt, "cut off", [&] { std::ignore = load(folder / "m.msgpack"); });
  }
  CHECK(loaded(file + file).origin.unread.size() == 1);
}

TEST_CASE("flax: an unknown dtype blocks only its array, and nesting is limited") {
  const Checkpoint model = loaded(with_replaced(read_file(fixture("jax/model.msgpack")), "bfloat16", "bfloat99"));
  check_blocked(model, "layers.0.w", ErrorCode::unsupported, "bfloat99");
  CHECK(bytes_of(model.at("b")).size() == 12);
  check_error(ErrorCode::limit, "max_nesting",
              [] { std::ignore = loaded(read_file(fixture("jax/model.msgpack")), {.limits = {.max_nesting = 2}}); });
}

TEST_CASE("flax: shards open by their index, and by their folder") {
  const TemporaryFolder folder;
  fs::copy_file(fixture("jax/model.msgpack"), folder / "flax_model-00001-of-00002.msgpack");
  write_file(folder / "flax_model.msgpack.index.json",
             R"({"weight_map": {"layers/0/w": "flax_model-00001-of-00002.msgpack",
                                "big": "flax_model-00002-of-00002.msgpack"}})");
  check_refused(folder.path(), ErrorCode::not_found, "00002-of-00002.msgpack\" is missing");
  fs::copy_file(fixture("jax/checkpoint_7"), folder / "flax_model-00002-of-00002.msgpack");
  CHECK(load(folder.path()).tensors().size() == 12);
  CHECK(verify(folder.path()).tensors == 12);
}

}  // namespace
}  // namespace tensorctl::testing
