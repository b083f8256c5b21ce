#include "support/fixtures.h"

namespace tensorctl::testing {
namespace {

std::vector<fs::path> golden_files() {
  std::vector<fs::path> paths;
  for (const fs::directory_entry& entry : fs::directory_iterator(fixture("golden/valid"))) {
    if (entry.path().extension() == ".tckpt") paths.push_back(entry.path());
  }
  REQUIRE(paths.size() >= 29);
  return paths;
}

/// Whether opening the file and checking all of its bytes reports damage.
bool is_seen_as_damaged(std::string file) {
  try {
    loaded(std::move(file)).origin.files.at(0).check_remainder();
    return false;
  } catch (const Error& error) {
    return error.code() == ErrorCode::corrupt;
  }
}

TEST_CASE("golden: the files are the ones that were committed") {
  const TemporaryFolder folder;
  const Outcome outcome =
      run_shell(folder, "cd '" + fixture("golden").string() + "' && sha256sum --check --quiet SHA256SUMS");
  CHECK_MESSAGE(outcome.status == 0, outcome.out);
}

TEST_CASE("golden: each valid file has its recorded contents") {
  for (const fs::path& path : golden_files()) {
    INFO(path.filename().string());
    const Hashes expected = read_hashes(fs::path(path).replace_extension(".json"));
    for (const bool map : {false, true})
      CHECK(verify(path, {.load = {.map = map}, .against = expected}).status == VerifyStatus::ok);
  }
  check_same(load(fixture("golden/valid/every_feature.tckpt")), every_feature());
}

TEST_CASE("golden: each invalid file is refused for its own reason") {
  const auto refuses = [](const std::string& name, ErrorCode code, std::string_view words) {
    check_error(code, words, [&] { read_all_tensors(load(fixture("golden/invalid/" + name + ".tckpt"))); });
  };
  refuses("version_2", ErrorCode::unsupported, "version 2");
  refuses("unknown_feature", ErrorCode::unsupported, "holograms");
  refuses("unknown_dtype", ErrorCode::unsupported, "127");
  refuses("duplicate_name", ErrorCode::corrupt, "duplicate");
  refuses("view_outside_storage", ErrorCode::corrupt, "outside its storage");
  refuses("wrong_checksum", ErrorCode::corrupt, "checksum mismatch in bytes");
  refuses("overlapping_chunks", ErrorCode::corrupt, "overlaps");
  refuses("three_planes", ErrorCode::corrupt, "3 planes");
  refuses("storage_outside_stream", ErrorCode::corrupt, "outside its stream");
  refuses("missing_child", ErrorCode::corrupt, "last child");
  refuses("loose_graph", ErrorCode::corrupt, "not part of the main graph");
  refuses("unknown_codec", ErrorCode::unsupported, "codec number 99");
  refuses("unknown_delta_kind", ErrorCode::unsupported, "delta kind number 99");
  refuses("unknown_layout", ErrorCode::unsupported, "layout number 99");
  refuses("changed_base", ErrorCode::corrupt, "has changed");
}

TEST_CASE("golden: every flipped bit and every truncation is reported as damage") {
  for (const fs::path& path : golden_files()) {
    INFO(path.filename().string());
    const std::string file = read_file(path);
    REQUIRE(!is_seen_as_damaged(file));
    // Three files are too long for every bit, and get one in each byte.
    const bool is_small = file.size() <= 3500;
    std::string missed;
    for (std::size_t bit = 0; bit < file.size() * 8; ++bit) {
      if (!is_small && bit % 8 != bit / 8 % 8) continue;
      std::string flipped = file;
      flipped[bit / 8] = static_cast<char>(flipped[bit / 8] ^ 1 << bit % 8);
      if (!is_seen_as_damaged(std::move(flipped))) missed += " bit " + std::to_string(bit);
    }
    for (std::size_t size = 0; size < file.size(); ++size) {
      if (!is_seen_as_damaged(file.substr(0, size))) missed += " size " + std::to_string(size);
    }
    CHECK(missed == "");
  }
}

TEST_CASE("golden: reading a damaged file gives an error or the right values") {
  for (const fs::path& path : golden_files()) {
    INFO(path.filename().string());
    const Checkpoint expected = load(path);
    if (fs::file_size(path) > 3000 || path.stem().string().ends_with("two_chunks")) continue;
    const fs::path base = expected.origin.bases.empty() ? "" : expected.origin.bases.front().path;
    for_each_flip(read_file(path), 1, [&](const std::string& file) {
      const std::optional<Checkpoint> found = unless_refused([&] { return loaded(file, {.moved_base = base}); });
      if (found) check_same(*found, expected);
    });
  }
}

}  // namespace
}  // namespace tensorctl::testing
