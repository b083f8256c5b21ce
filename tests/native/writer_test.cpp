#include <cmath>

#include "native/framing.h"
#include "support/support.h"

namespace tensorctl::testing {
namespace {

Checkpoint mixed_sizes() {
  Checkpoint checkpoint;
  for (const std::int64_t count : {3, 5000, 1 << 18, 700'001, 17, 4096, 4097}) {
    const auto size = static_cast<std::size_t>(count);
    checkpoint.add(make_tensor(std::to_string(count), {count}, random_weights(size, size)));
  }
  checkpoint.add(make_tensor("noise", DType::u8, {30'001}, mapped(random_bytes(30'001, 1))));
  return checkpoint;
}

TEST_CASE("writer: every part of the model comes back") {
  for (const Compression compression : {Compression::none, Compression::fast}) {
    for (const bool map : {false, true})
      check_same(loaded(saved(every_feature(), {.compression = compression}), {.map = map}), every_feature());
  }
  check_same(loaded(saved({})), {});
}

TEST_CASE("writer: the bytes depend on neither the threads nor the source") {
  const Checkpoint original = mixed_sizes();
  for (const Compression compression : {Compression::none, Compression::fast}) {
    const std::string file = saved(original, {.compression = compression, .threads = 1});
    check_same(loaded(file), original);
    CHECK((saved(original, {.compression = compression, .threads = 7}) == file));
    CHECK((saved(loaded(file), {.compression = compression, .threads = 2}) == file));
  }
}

TEST_CASE("writer: raw tensors lie aligned in a mapping, which outlives the checkpoint and the file") {
  const TemporaryFolder folder;
  const Checkpoint original = mixed_sizes();
  save(original, folder / "a.tckpt");
  const std::vector<Tensor> tensors = load(folder / "a.tckpt", {.map = true}).take_tensors();
  save({}, folder / "a.tckpt");
  for (const Tensor& tensor : tensors) {
    const Bytes bytes = tensor.storage->find_mapped(0, tensor.byte_size()).value();
    CHECK(reinterpret_cast<std::uintptr_t>(bytes.data()) % (bytes.size() >= 1 << 20 ? 4096 : 64) == 0);
    CHECK(
        (std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size()) == bytes_of(original.at(tensor.name))));
  }
}

TEST_CASE("writer: padding fills every gap exactly") {
  for (std::uint64_t gap = 2; gap <= native::largest_gap; ++gap) CHECK(native::encode_padding(gap).size() == gap);
  for (std::uint64_t position = 0; position < 16384; ++position) {
    CHECK((position + native::aligned_data_prefix(position, 1 << 20, 16384).size()) % 16384 == 0);
  }
}

TEST_CASE("writer: equal tensors take the room of one, and come back untied") {
  const std::vector<float> values = random_weights(50'000, 1);
  const std::string file =
      saved(checkpoint_of({make_tensor("a", {50'000}, values), make_tensor("b", {50'000}, values)}));
  CHECK(file.size() < 201'000);
  const Checkpoint mapped_once = loaded(file, {.map = true});
  CHECK(mapped_once.storage_ids() == std::vector<std::optional<StorageId>>{0, 1});
  CHECK(loaded(saved(mapped_once)).storage_ids() == mapped_once.storage_ids());
  CHECK(read_values<float>(mapped_once.at("b")) == values);
}

TEST_CASE("writer: one buffer can be reused between flushes") {
  StringSink sink;
  Writer writer(sink, {.compression = Compression::fast});
  std::vector<float> buffer(20'000);
  for (std::uint64_t part = 0; part < 3; ++part) {
    const std::vector<float> values = random_weights(buffer.size(), part);
    std::copy(values.begin(), values.end(), buffer.begin());
    writer.add(borrow_tensor<float>(std::to_string(part), {20'000}, buffer));
    writer.flush();
  }
  check_error(ErrorCode::invalid_argument, "duplicate", [&] { writer.add(make_tensor<float>("1", {}, {1})); });
  const SaveReport report = writer.commit();
  CHECK(report.file_bytes == sink.text.size());
  check_error(ErrorCode::invalid_argument, "committed", [&] { writer.flush(); });
  for (std::uint64_t part = 0; part < 3; ++part) {
    CHECK(read_values<float>(loaded(sink.text).at(std::to_string(part))) == random_weights(buffer.size(), part));
  }
}

TEST_CASE("writer: without a commit the old file stays") {
  const TemporaryFolder folder;
  write_file(folder / "a.tckpt", "old");
  {
    Writer writer(folder / "a.tckpt");
    writer.add(make_tensor("w", {50'000}, counting(50'000)));
    writer.flush();
  }
  CHECK(read_file(folder / "a.tckpt") == "old");
  CHECK(folder.names().size() == 1);
}

TEST_CASE("writer: metadata may nest deeper than protobuf messages may, up to the limit") {
  Checkpoint checkpoint;
  for (int depth = 0; depth < 200; ++depth) checkpoint.metadata = List{{checkpoint.metadata}};
  CHECK(loaded(saved(checkpoint)).metadata == checkpoint.metadata);
  checkpoint.metadata = List{{checkpoint.metadata}};
  check_error(ErrorCode::limit, "max_nesting", [&] { (void)saved(checkpoint); });
}

TEST_CASE("store as: floats are rounded and keep their dtype and ties, unless that would ruin them") {
  const Tensor weight = make_tensor<float>("weight", {4}, {0.1F, -65504, INFINITY, 0});
  const Tensor two_ways = make_tensor<float>("two_ways", {2}, {0.1F, 0.2F});
  Tensor as_integers = two_ways.tied_as("as_integers");
  as_integers.dtype = DType::i32;
  const Checkpoint original = checkpoint_of({
      weight,
      view_of(weight, "view", {1}, {}, 1),
      make_tensor<double>("double", {2}, {0.1, 1}),
      make_tensor<float>("scalar", {}, {0.1F}),
      make_tensor<float>("large", {2}, {0.1F, 65520}),
      make_tensor<float>("moments", {2}, {0.1F, 1e-9F}),
      two_ways,
      as_integers,
      make_tensor("q.weight", DType::f8_e4m3, {2}, mapped("ab")),
      make_tensor<float>("q.weight_scale", {2}, {0.1F, 0.3F}),
      make_tensor<float>("norm", {2}, {0.1F, 0.4F}),
      make_tensor<int>("ids", {2}, {70000, 3}),
  });
  StringSink sink;
  const SaveReport report = save(original, sink, {.store_as = DType::f16, .keep_precision = {"n*"}});
  const Checkpoint result = loaded(sink.text);

  CHECK(read_values<float>(result.at("weight")) == std::vector<float>{0.0999755859375F, -65504, INFINITY, 0});
  CHECK(read_values<float>(result.at("view")) == std::vector<float>{-65504});
  CHECK(read_values<double>(result.at("double")) == std::vector{0.0999755859375, 1.0});
  CHECK(result.storage_ids() == original.storage_ids());
  for (const Tensor& tensor : original.tensors().subspan(3))
    CHECK((bytes_of(result.at(tensor.name)) == bytes_of(tensor)));

  std::vector<std::string> kept;
  for (const KeptTensor& tensor : report.kept) kept.push_back(tensor.name);
  CHECK(kept == std::vector<std::string>{"scalar", "two_ways", "q.weight_scale", "large", "moments"});
  CHECK(report.rounding.tensors == 3);
  CHECK(report.rounding.max_abs == double{0.1F} - 0.0999755859375);
  CHECK(report.rounding.max_abs_tensor == "weight");
}

}  // namespace
}  // namespace tensorctl::testing
