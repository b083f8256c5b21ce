#include "support/support.h"

namespace tensorctl::testing {
namespace {

void write_shard(const fs::path& path, const std::vector<std::string>& names, float value = 1) {
  Checkpoint shard;
  for (const std::string& name : names) shard.add(make_tensor<float>(name, {}, {value}));
  fs::create_directories(path.parent_path());
  convert(shard, path, {.format = "safetensors", .save = {.sync = false}});
}

TEST_CASE("shards: an index opens by its folder or its name, however it was saved") {
  const TemporaryFolder folder;
  write_shard(folder / "blobs/1", {"a", "b", "forgotten"}, 1);
  write_shard(folder / "model/two.safetensors", {"b"}, 2);
  fs::create_symlink("../blobs/1", folder / "model/one.safetensors");
  write_file(folder / "model/unet.safetensors.index.json",
             "\xEF\xBB\xBF{\r\n\t\"weight_map\" : {\"a\": \"one.safetensors\", \"b\": "
             "\"two.safetensors\"},\r\n\"metadata\": {\"a\": [1], \"total_size\": 8}, \"z\": {\"y\": 1}}\r\n");
  for (const char* path : {"model", "model/unet.safetensors.index.json"}) {
    const Checkpoint checkpoint = load(folder / path);
    CHECK(checkpoint.tensors().size() == 3);
    CHECK(read_values<float>(checkpoint.at("b")) == std::vector<float>{2});
    CHECK(checkpoint.origin.format == "safetensors");
    CHECK(checkpoint.origin.unread.size() == 1);
    REQUIRE(checkpoint.origin.notes.size() == 2);
    CHECK(checkpoint.origin.notes.back() == R"(these entries of the index are not read: "a", "z")");
  }
}

TEST_CASE("shards: each fault is named") {
  const TemporaryFolder folder;
  write_shard(folder / "model-00001-of-00002.safetensors", {"a"});
  write_shard(folder / "optimizer.pt", {"moment"});
  check_error(ErrorCode::not_found, "index \"model.safetensors.index.json\" is missing",
              [&] { (void)load(folder.path()); });
  const auto refused = [&](ErrorCode code, std::string_view words, const std::string& map) {
    write_file(folder / "model.safetensors.index.json", R"({"weight_map": {)" + map);
    check_error(code, words, [&] { (void)load(folder.path()); });
  };
  refused(ErrorCode::not_found, "tensor \"b\": its shard \"gone\" is missing", R"("b": "gone"}})");
  refused(ErrorCode::corrupt, "does not contain it", R"("b": "model-00001-of-00002.safetensors"}})");
  refused(ErrorCode::corrupt, "outside", R"("a": "../other"}})");
  refused(ErrorCode::corrupt, "outside", R"("a": "/other"}})");
  refused(ErrorCode::corrupt, "twice", R"("a": "x", "a": "y"}})");
  refused(ErrorCode::corrupt, "ends in the middle", R"("a": "mod)");
  refused(ErrorCode::unsupported, "this is text", R"("a": "model.safetensors.index.json"}})");
}

TEST_CASE("folders: the conventional file is taken, and an unclear choice is left to the user") {
  const TemporaryFolder folder;
  check_error(ErrorCode::not_found, "no checkpoint in this folder", [&] { (void)load(folder.path()); });
  write_shard(folder / "a.safetensors", {"a"});
  write_file(folder / "training_args.bin", "settings");
  CHECK(load(folder.path()).find("a") != nullptr);
  write_shard(folder / "b.safetensors", {"b"});
  check_error(ErrorCode::invalid_argument, "several checkpoints", [&] { (void)load(folder.path()); });
  write_shard(folder / "model.safetensors", {"m"});
  CHECK(load(folder.path()).find("m") != nullptr);
}

TEST_CASE("diagnosis: a file that is no checkpoint is called what it is") {
  const auto refused = [](ErrorCode code, std::string_view words, const std::string& bytes,
                          const std::string& name = "model.safetensors") {
    check_error(code, words, [&] { (void)load(mapped(bytes), name); });
  };
  refused(ErrorCode::corrupt, "model.safetensors: the file is empty", "");
  refused(ErrorCode::corrupt, "git lfs pull", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n");
  refused(ErrorCode::corrupt, "HTML page", "\xEF\xBB\xBF\n  <!DOCTYPE HTML><title>404</title>");
  refused(ErrorCode::corrupt, "starts with \"{\"error\":\"Entry not found\"}\"", "{\"error\":\"Entry not found\"}\n");
  refused(ErrorCode::corrupt, "nothing but zeros", std::string(9000, '\0'));
  refused(ErrorCode::corrupt, "too short", std::string("\x40\0\0\0", 4));
  refused(ErrorCode::unsupported, "7-Zip", "7z\xbc\xaf\x27\x1c....");
  refused(ErrorCode::unsupported, "gzip", "\x1f\x8b\x08......");
  refused(ErrorCode::unsupported, "unknown format", "\xff\xd8\xff\xe0 picture", "photo.jpg");
}

}  // namespace
}  // namespace tensorctl::testing
