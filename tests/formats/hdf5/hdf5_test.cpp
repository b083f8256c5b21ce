#include "support/expected.h"

namespace tensorctl::testing {
namespace {

TEST_CASE("hdf5: every layout gives what h5py reads") {
  for (const std::string name : {"hdf5/earliest.h5", "hdf5/latest.h5"}) {
    const Checkpoint file = check_fixture(name, "hdf5", VerifyStatus::unchecked);
    CHECK(file.at("tied").storage == file.at("a/b/w").storage);
    CHECK(*file.metadata.find("step") == Value(7));
    CHECK(*file.metadata.find("name") == Value("größe"));
    CHECK(*file.metadata.find("rates") == Value(List{{0.5, 0.25}}));
    CHECK(*file.metadata.find("/a")->find("number9") == Value(9));
    CHECK(*file.metadata.find("/a")->find("long") == Value(std::string(5000, 'x')));
    check_expected(loaded(std::string(512, 'u') + read_file(fixture(name))), name);
  }
}

TEST_CASE("hdf5: Keras archives and shards") {
  const Checkpoint archive = check_fixture("hdf5/model.keras", "keras", VerifyStatus::ok);
  CHECK(*archive.metadata.find("config")->find("class_name") == Value("Sequential"));
  check_fixture("hdf5/shards", "hdf5", VerifyStatus::unchecked);

  const TemporaryFolder folder;
  copy_fixtures("hdf5/shards", folder);
  fs::remove(folder / "model_00001.weights.h5");
  check_refused(folder / "model.weights.json", ErrorCode::not_found, "model_00001.weights.h5\" is missing");
  fs::copy_file(fixture("hdf5/model.keras"), folder / "m.keras");
  replace_in_file(folder / "m.keras", bytes_of(archive.at("layers/dense/vars/0")).substr(0, 8), "damaged!");
  check_refused(folder / "m.keras", ErrorCode::corrupt, "CRC");
  cut_file(folder / "m.keras");
  check_refused(folder / "m.keras", ErrorCode::corrupt, "cut off");
}

TEST_CASE("hdf5: a filter, a type or a layout that we do not read blocks only its dataset") {
  const Checkpoint file = load(fixture("hdf5/unreadable.h5"));
  check_blocked(file, "lzf", ErrorCode::unsupported, "filter lzf");
  check_blocked(file, "table", ErrorCode::unsupported, "compound");
  check_blocked(file, "outside", ErrorCode::unsupported, "external files");
  check_blocked(file, "virtual", ErrorCode::unsupported, "virtual dataset");
  CHECK(read_values<float>(file.at("w")) == counting(3));
  CHECK(verify(fixture("hdf5/unreadable.h5")).problems.size() == 4);

  const TemporaryFolder folder;
  const std::string convert = "tensorctl convert '" + fixture("hdf5/unreadable.h5").string() + "' out.safetensors";
  CHECK(run_shell(folder, convert).status == 2);
  CHECK(run_shell(folder, convert + " --include w").status == 0);
}

TEST_CASE("hdf5: damage is named") {
  const TemporaryFolder folder;
  const fs::path path = folder / "m.h5";
  fs::copy_file(fixture("hdf5/latest.h5"), path);
  SUBCASE("a cut-off file") {
    cut_file(path);
    check_refused(path, ErrorCode::corrupt, "cut off");
  }
  SUBCASE("a chunk") {
    replace_in_file(path, raw<std::int16_t>({1000, 1001}), raw<std::int16_t>({1000, 1002}));
    check_refused(path, ErrorCode::corrupt, "Fletcher-32");
  }
  SUBCASE("a header") {
    replace_in_file(path, "rates", "gates");
    check_refused(path, ErrorCode::corrupt, "checksum mismatch");
  }
  SUBCASE("data after the end") {
    write_file(path, read_file(path) + "more");
    CHECK((verify(path).status == VerifyStatus::incomplete));
  }
  SUBCASE("the limits") {
    check_error(ErrorCode::limit, "max_index_bytes",
                [&] { std::ignore = load(path, {.limits = {.max_index_bytes = 2000}}); });
    check_error(ErrorCode::limit, "max_tensors", [&] { std::ignore = load(path, {.limits = {.max_tensors = 3}}); });
  }
}

TEST_CASE("hdf5: a changed byte gives an error or a checkpoint") {
  int refused = 0;
  for_each_flip(read_file(fixture("hdf5/earliest.h5")), 197,
                [&](const std::string& file) { refused += unless_refused([&] { return loaded(file); }) ? 0 : 1; });
  CHECK(refused > 0);
}

}  // namespace
}  // namespace tensorctl::testing
