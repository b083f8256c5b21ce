// The program that writes the files for the reader's tests. It has doctest's main().
#include "reader/support/model.h"

namespace tensorctl::testing {
namespace {

void write_both(const Checkpoint& checkpoint, const std::string& name, const std::string& compressed_name,
                SaveOptions options = {}) {
  options.sync = false;
  save(checkpoint, model_path(name), options);
  options.compression = Compression::fast;
  save(checkpoint, model_path(compressed_name), options);
}

TEST_CASE("write the files") {
  fs::create_directories(model_path("plain").parent_path());
  fs::remove_all(sharded_path());
  convert(model(), sharded_path() / "", {.save = {.sync = false}, .shard_bytes = 7 << 20});
  write_both(every_feature(), "features", "features_compressed");
  write_both(model(), "f16", "f16_compressed", {.store_as = DType::f16});
  write_both(model(), "plain", "compressed");
  CHECK(fs::file_size(model_path("compressed")) < fs::file_size(model_path("plain")));
}

}  // namespace
}  // namespace tensorctl::testing
