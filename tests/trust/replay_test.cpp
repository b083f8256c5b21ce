#include "fuzz/targets.h"
#include "support/fixtures.h"

namespace tensorctl::testing {
namespace {

TEST_CASE("fuzz: each target opens its seeds, and survives what the fuzzers found") {
  for (const fuzz::Target& target : fuzz::targets) {
    const std::string name(target.name);
    CAPTURE(name);
    std::size_t opened = 0;
    for (const fs::path& folder : {fixture("fuzz/" + name), fixture(name == "native" ? "golden/valid" : name)}) {
      if (!fs::exists(folder)) continue;
      for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
        INFO(entry.path().string());
        if (entry.is_regular_file() && fuzz::run(target, read_file(entry.path()))) ++opened;
      }
    }
    CHECK(opened >= 2);
  }
}

TEST_CASE("fuzz: a changed manifest gets past its checksum") {
  const std::string file = read_file(fixture("golden/valid/plain.tckpt"));
  CHECK(loaded(fuzz::resealed(with_replaced(file, "weight", "wright"))).find("wright") != nullptr);
}

}  // namespace
}  // namespace tensorctl::testing
