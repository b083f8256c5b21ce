#include "fuzz/targets.h"
#include "support/fixtures.h"

namespace tensorctl::testing {
namespace {

TEST_CASE("fuzz: each target opens its seeds, and survives what the fuzzers found") {
  const TemporaryFolder scratch;
  for (const fuzz::Target& target : fuzz::targets) {
    const std::string name(target.name);
    CAPTURE(name);
    std::size_t opened = 0;
    for (const fs::path& folder : {fixture("fuzz/" + name), fixture(name == "native" ? "golden/valid" : name)}) {
      if (!fs::exists(folder)) continue;
      for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
        if (!entry.is_regular_file()) continue;
        INFO(entry.path().string());
        const bool opens = fuzz::run(target, read_file(entry.path()), scratch.path());
        if (opens) ++opened;
        if (entry.path().extension() == ".folder") CHECK(opens);
      }
    }
    CHECK(opened >= 2);
  }
}

TEST_CASE("fuzz: a changed index gets past its checksum") {
  const std::string file = read_file(fixture("golden/valid/plain.tckpt"));
  CHECK(loaded(fuzz::resealed_native(with_replaced(file, "weight", "wright"))).find("wright") != nullptr);

  const TemporaryFolder scratch;
  for (const auto& [seed, name] : {std::pair("bundle", "step"), std::pair("rank_set", "model.w")}) {
    std::string archive = read_file(fixture("fuzz/folders/" + std::string(seed) + ".folder"));
    std::string changed = name;
    ++changed.back();
    fuzz::unpack(with_replaced(archive, name, changed), scratch / seed);
    CHECK(load(scratch / seed).find(changed) != nullptr);
  }
}

}  // namespace
}  // namespace tensorctl::testing
