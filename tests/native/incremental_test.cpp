#include <bit>
#include <cmath>

#include "codec/delta.h"
#include "native/write/chunk_encoder.h"
#include "pipeline/scan.h"
#include "support/support.h"
#include "tensorctl/reader.h"

namespace tensorctl::testing {
namespace {

Checkpoint model_of(const std::vector<float>& weights) {
  return checkpoint_of(
      {make_tensor("w", {std::ssize(weights) / 100, 100}, weights), make_tensor("bias", {50}, counting(50))});
}

std::vector<float> nudged(std::vector<float> weights, std::size_t count, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  while (count-- > 0) {
    float& weight = weights[random() % weights.size()];
    weight = std::nextafter(weight, random() % 2 == 0 ? 1.0F : -1.0F);
  }
  return weights;
}

TEST_CASE("delta: random changes come back exactly, each in the kind that suits it") {
  std::mt19937_64 random(8);
  for (int round = 0; round < 64; ++round) {
    CAPTURE(round);
    const std::size_t width = std::size_t{1} << (round / 4 % 4);
    const auto kind = static_cast<DeltaKind>(round % 4);
    const std::size_t count = 4000 + random() % 4000;
    const std::string before = random_bytes(count * width, random());
    std::string now = before;
    if (kind == DeltaKind::slices)
      now.replace(random() % 3000 * width, 900 * width, random_bytes(900 * width, random()));
    for (std::size_t index = 0; kind >= DeltaKind::sparse && index < count;
         index += kind == DeltaKind::dense ? 1 : 1 + random() % 600) {
      now[index * width] = static_cast<char>(now[index * width] ^ 1);
    }
    std::vector<std::byte> stored(now.size());
    const EncodedDelta encoded =
        encode_delta(std::as_bytes(std::span(now)), std::as_bytes(std::span(before)), {width}, Effort::fast, stored)
            .value_or(EncodedDelta());
    CHECK(encoded.delta.kind == kind);
    REQUIRE(is_possible(encoded.delta, static_cast<std::uint32_t>(now.size())));
    std::string restored = before;
    if (encoded.stored_size != 0)
      apply_delta(std::span(stored).first(encoded.stored_size), encoded.delta, encoded.planes,
                  std::as_writable_bytes(std::span(restored)));
    CHECK((restored == now));
    if (kind < DeltaKind::sparse) continue;
    undo_delta(std::span(stored).first(encoded.stored_size), encoded.delta, encoded.planes,
               std::as_writable_bytes(std::span(restored)));
    CHECK((restored == before));
  }
}

TEST_CASE("delta: a chunk is stored as itself where that is smaller than a delta which also saves") {
  const std::vector<float> before = random_weights(chunk_bytes / sizeof(float), 1);
  std::vector<std::byte> stored(chunk_bytes);
  const auto encode = [&](const std::vector<float>& now) {
    return native::encode_chunk(std::as_bytes(std::span(now)), std::as_bytes(std::span(before)),
                                {plane_layout_for(DType::f32), Effort::fast}, stored);
  };
  std::vector<float> now = before;
  for (float& weight : now) weight *= 1.001F;
  CHECK(encode(now).delta.has_value());
  // Rounding empties two planes of the data, and fills two of the delta.
  for (float& weight : now) weight = std::bit_cast<float>(std::bit_cast<std::uint32_t>(weight) & 0xffff0000U);
  REQUIRE(encode_delta(std::as_bytes(std::span(now)), std::as_bytes(std::span(before)), {4}, Effort::fast, stored));
  CHECK(!encode(now).delta.has_value());
}

TEST_CASE("incremental: a chain is small, exact and reproducible, on a base in any format") {
  for (const std::string first : {"0.tckpt", "0.safetensors", "0.pt", "0.npz"}) {
    CAPTURE(first);
    const TemporaryFolder folder;
    std::vector<float> weights = random_weights(first == "0.tckpt" ? 300'000 : 30'000, 1);
    convert(model_of(weights), folder / first, {.save = {.sync = false}});
    fs::path base = folder / first;
    for (std::size_t step = 1; step <= 3; ++step) {
      weights = nudged(weights, step == 2 ? 0 : weights.size() / 100, step);
      const fs::path path = folder / (std::to_string(step) + ".tckpt");
      const SaveReport report = save(model_of(weights), path, {.base = base, .sync = false, .threads = 1});
      CHECK(report.base == base.filename());
      CHECK(report.file_bytes < 400 + (step == 2 ? 0 : weights.size() * 4 / 250));
      save(model_of(weights), folder / "again", {.base = base, .sync = false, .threads = 3});
      CHECK((read_file(folder / "again") == read_file(path)));
      check_same(load(path, {.map = step == 1}), model_of(weights));
      CHECK(load(path).origin.bases.size() == step);
      CHECK(verify(path).status == VerifyStatus::ok);
      base = path;
    }
    // Flattening a base keeps its children valid, and frees what lay behind it.
    convert(load(folder / "2.tckpt"), folder / "2.tckpt", {.save = {.compression = Compression::max, .sync = false}});
    fs::remove(folder / first);
    fs::remove(folder / "1.tckpt");
    check_same(load(base), model_of(weights));
    const TensorData rows = Reader::open(base).get("w", {.rows = RowRange{7, 8}});
    CHECK(rows.values<float>()[3] == weights[703]);
  }
}

TEST_CASE("incremental: views, 16-bit storage, grown tables and every feature work against a base") {
  const TemporaryFolder folder;
  const auto with_views = [](std::size_t rows, std::size_t changes) {
    std::vector<float> values = nudged(random_weights(20'000, 2), changes, 3);
    const Tensor flat = make_tensor("", {20'000}, values);
    Checkpoint checkpoint = every_feature();
    checkpoint.add(view_of(flat, "query", {100, 100}, {}, 0));
    checkpoint.add(view_of(flat, "turned", {50, 200}, {1, 50}, 10'000));
    values.resize(rows * 100, 1);
    checkpoint.add(make_tensor("table", {static_cast<std::int64_t>(rows), 100}, values));
    return checkpoint;
  };
  for (const std::optional<DType> store_as : {std::optional<DType>(), std::optional(DType::bf16)}) {
    const std::uint64_t others = saved(every_feature()).size();
    save(with_views(200, 0), folder / "old.tckpt", {.sync = false});
    const SaveReport report = save(with_views(201, 50), folder / "new.tckpt",
                                   {.store_as = store_as, .base = folder / "old.tckpt", .sync = false});
    CHECK(report.file_bytes < others + 2500);
    check_same(load(folder / "new.tckpt"), loaded(saved(with_views(201, 50), {.store_as = store_as})));
  }
}

struct Pair {
  TemporaryFolder folder;
  std::vector<float> weights = random_weights(2000, 4);
  fs::path base = folder / "base.tckpt";
  fs::path child = folder / "child.tckpt";

  Pair() {
    save(model_of(weights), base, {.sync = false});
    weights = nudged(weights, 20, 5);
    save(model_of(weights), child, {.base = base, .sync = false});
  }
};

TEST_CASE_FIXTURE(Pair, "incremental: a missing or changed base is named, and a moved one is found") {
  save(model_of(weights), folder / "grandchild.tckpt", {.base = child, .sync = false});
  fs::create_directory(folder / "attic");
  fs::rename(base, folder / "attic/base.tckpt");
  check_error(ErrorCode::not_found, "base.tckpt\", which is missing",
              [&] { std::ignore = bytes_of(load(child).at("w")); });
  CHECK(verify(child).status == VerifyStatus::missing);
  CHECK(contains(run_shell(folder, "tensorctl inspect grandchild.tckpt").out,
                 "needs child.tckpt  tckpt\n  and base.tckpt  does not open"));
  check_same(load(folder / "grandchild.tckpt", {.moved_base = folder / "attic"}), model_of(weights));

  save(model_of(random_weights(2000, 6)), base, {.sync = false});
  check_error(ErrorCode::corrupt, "base.tckpt\" has changed",
              [&] { std::ignore = bytes_of(load(child, {.verify = false}).at("w")); });
  CHECK(run_shell(folder, "tensorctl verify child.tckpt --moved-base attic/base.tckpt").status == 0);
  save({}, base, {.sync = false});
  check_error(ErrorCode::corrupt, "no tensor \"w\"", [&] { std::ignore = bytes_of(load(child).at("w")); });
}

TEST_CASE_FIXTURE(Pair, "incremental: an output never replaces a file of its chain") {
  const std::string before = read_file(base);
  for (const fs::path& target : {base, child}) {
    check_error(ErrorCode::invalid_argument, "needs as a base",
                [&] { save(model_of(weights), target, {.base = child}); });
  }
  fs::create_directory(folder / "model");
  convert(load(base), folder / "model");
  run_shell(folder, "tensorctl convert child.tckpt model/ --to tckpt --base model/model.safetensors --force");
  CHECK(fs::exists(folder / "model/model.safetensors"));
  CHECK((read_file(base) == before));
}

TEST_CASE_FIXTURE(Pair, "incremental: the file stands alone where a base would not pay or not work") {
  const auto why = [&](const std::vector<float>& values, const fs::path& path, const fs::path& against) {
    const SaveReport report = save(model_of(values), path, {.base = against, .sync = false});
    CHECK((report.base.empty() && read_file(path) == saved(model_of(values))));
    return report.why_standalone;
  };
  CHECK(contains(why(random_weights(2000, 9), folder / "other.tckpt", base), "would save only"));
  fs::create_directories(folder / "a/b");
  CHECK(contains(why(weights, folder / "a/b/far.tckpt", base), "symbolic link"));
  CHECK(save(model_of(weights), folder / "a/near.tckpt", {.base = base, .sync = false}).base == "../base.tckpt");
  fs::create_symlink(base, folder / "a/link");
  CHECK(save(model_of(weights), folder / "a/b/far.tckpt", {.base = folder / "a/link", .sync = false}).base ==
        "../link");

  fs::path last = base;
  for (std::uint64_t link = 0; link < Limits().max_bases; ++link) {
    const fs::path next = folder / std::to_string(link);
    save(model_of(weights), next, {.base = std::exchange(last, next), .sync = false});
  }
  check_same(load(last), model_of(weights));
  CHECK(contains(why(weights, folder / "too_long.tckpt", last), "64 bases"));
  fs::copy_file(child, base, fs::copy_options::overwrite_existing);
  check_error(ErrorCode::limit, "circle", [&] { std::ignore = load(child); });
}

TEST_CASE_FIXTURE(Pair, "incremental: any changed byte is detected") {
  const std::string file = read_file(child);
  for (std::size_t position = 0; position < file.size(); ++position) {
    std::string damaged = file;
    damaged[position] = static_cast<char>(damaged[position] ^ 4);
    write_file(child, damaged);
    CAPTURE(position);
    CHECK(verify(child).status == VerifyStatus::damaged);
  }
}

TEST_CASE("compress max: is exact, and nearer to the entropy than fast") {
  std::vector<float> weights = random_weights(600'002, 7);
  weights[5] = NAN;
  weights[6] = -1e30F;
  weights[7] = 0;
  for (const DType dtype : {DType::bf16, DType::f32}) {
    const Checkpoint checkpoint = checkpoint_of({cast(make_tensor("w", {600'002}, weights), dtype)});
    const std::string file = saved(checkpoint, {.compression = Compression::max});
    check_same(loaded(file), checkpoint);
    CHECK(file.size() + 4000 < saved(checkpoint, {.compression = Compression::fast}).size());
  }
  check_same(loaded(saved(every_feature(), {.compression = Compression::max})), every_feature());
}

}  // namespace
}  // namespace tensorctl::testing
