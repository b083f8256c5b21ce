// Slices on any axis, casts, and many tensors at once.
#include <map>
#include <mutex>

#include "reader/support/model.h"
#include "tensorctl/reader.h"

namespace tensorctl::testing {
namespace {

/// The reference: takes the axes of row-major values one by one.
std::string sliced_by_hand(std::string values, Shape shape, const std::vector<AxisRange>& slices) {
  for (const AxisRange& slice : slices) {
    if (values.empty()) break;
    const auto axis = static_cast<std::size_t>(slice.axis < 0 ? slice.axis + std::ssize(shape) : slice.axis);
    const std::size_t outer_bytes = values.size() / element_count(std::span(shape).first(axis));
    const std::size_t step = outer_bytes / static_cast<std::size_t>(shape[axis]);
    std::string kept;
    for (std::size_t start = 0; start < values.size(); start += outer_bytes)
      kept.append(values, start + slice.begin * step, (slice.end - slice.begin) * step);
    values = std::move(kept);
    shape[axis] = static_cast<std::int64_t>(slice.end - slice.begin);
  }
  return values;
}

std::vector<AxisRange> random_slices(const Shape& shape, std::mt19937_64& random) {
  std::vector<AxisRange> slices;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (random() % 4 == 0) continue;
    const auto size = static_cast<std::uint64_t>(shape[axis]);
    const std::uint64_t begin = random() % (size + 1);
    const std::size_t turn = random() % 2 * shape.size();
    slices.push_back({static_cast<std::int32_t>(axis - turn), begin, begin + random() % (size + 1 - begin)});
  }
  return slices;
}

MutableBytes room_in(std::string& text) { return std::as_writable_bytes(std::span(text)); }

TEST_CASE("reader: any slice of a large matrix, however it is stored") {
  std::mt19937_64 random(7);
  const Tensor& tensor = model().at("embedding");
  const std::string whole = bytes_of(tensor);
  for (const std::string name : {"plain", "compressed", "f16", "f16_compressed"}) {
    for (unsigned round = 0; round < 4; ++round) {
      INFO(name, ", round ", round);
      const Reader reader = Reader::open(model_path(name), {.map = round % 2 == 0, .threads = 1 + round / 2});
      if (round == 3) reader.prefetch("embedding");
      const std::vector<AxisRange> slices = random_slices(tensor.shape, random);
      CHECK((copy_of(reader.get("embedding", {.slices = slices})) == sliced_by_hand(whole, tensor.shape, slices)));
    }
  }
}

TEST_CASE("reader: slices of views, of sparse and flagged tensors, and of four axes") {
  std::mt19937_64 random(8);
  const Reader features = Reader::open(model_path("features_compressed"));
  const std::string file =
      safetensors_file(R"({"w":{"dtype":"F32","shape":[3,4,5,6],"data_offsets":[0,1440]}})", raw(counting(360)));
  const Reader cube = Reader::open_memory(bytes_in(file));
  for (const std::string name : {"weight", "transposed", "reversed", "flagged", "quantized", "coo", "csr", "w"}) {
    const Reader& reader = name == "w" ? cube : features;
    const TensorData whole = reader.get(name);
    for (int round = 0; round < 60; ++round) {
      INFO(name, ", round ", round);
      const std::vector<AxisRange> slices = random_slices(whole.shape(), random);
      const TensorData part = reader.get(name, {.slices = slices});
      CHECK(text_in(part.bytes()) == sliced_by_hand(std::string(text_in(whole.bytes())), whole.shape(), slices));
      CHECK(part.bytes().size() == element_count(part.shape()) * info(part.dtype()).block_bytes);
    }
  }
  CHECK(cube.get("w", {.rows = RowRange{1, 3}, .slices = {{-2, 1, 2}}}).shape() == Shape{2, 4, 1, 6});
}

TEST_CASE("reader: packed values are sliced between their bytes only") {
  const std::string file =
      safetensors_file(R"({"w":{"dtype":"F4","shape":[2,4],"data_offsets":[0,4]}})", "\x10\x32\x54\x76");
  const Reader reader = Reader::open_memory(bytes_in(file));
  CHECK(copy_of(reader.get("w", {.slices = {{1, 2, 4}}})) == "\x32\x76");
  check_error(ErrorCode::unsupported, "inside a block", [&] { (void)reader.get("w", {.slices = {{1, 1, 4}}}); });
}

TEST_CASE("reader: wrong slices and casts say what is wrong") {
  const Reader reader = Reader::open(model_path("features"), {.require_zero_copy = true});
  const auto refuses = [&](ErrorCode code, std::string_view words, std::string_view name, const ReadOptions& options) {
    check_error(code, words, [&] { (void)reader.get(name, options); });
  };
  refuses(ErrorCode::invalid_argument, "has no axis -3", "weight", {.slices = {{-3, 0, 1}}});
  refuses(ErrorCode::invalid_argument, "outside the shape [4, 6]", "weight", {.slices = {{1, 0, 7}}});
  refuses(ErrorCode::invalid_argument, "outside the shape [4, 6]", "weight", {.slices = {{1, 3, 2}}});
  refuses(ErrorCode::invalid_argument, "sliced twice", "weight", {.rows = RowRange{0, 1}, .slices = {{-2, 0, 1}}});
  refuses(ErrorCode::unsupported, "does not lie in one piece", "weight", {.slices = {{1, 0, 2}}});
  refuses(ErrorCode::unsupported, "cannot cast f32 to i32", "weight", {.cast = DType::i32});
  refuses(ErrorCode::invalid_argument, "cannot be combined", "weight", {.as = ReadAs::f32, .cast = DType::f16});
}

TEST_CASE("reader: many tensors at once give what each gives alone") {
  const std::vector<ReadRequest> requests = {{"ids"},
                                             {"embedding"},
                                             {"head", {.rows = RowRange{255, 1030}}},
                                             {"other", {.rows = RowRange{3, 3}}},
                                             {"other", {.cast = DType::bf16}},
                                             {"embedding", {.slices = {{1, 0, 256}}}},
                                             {"embedding", {.slices = {{1, 256, 512}}}},
                                             {"embedding", {.slices = {{1, 512, 768}}}},
                                             {"embedding", {.slices = {{1, 768, 1024}}}},
                                             {"brain", {.as = ReadAs::f32}}};
  const Reader alone = Reader::open(model_path("plain"));
  for (const fs::path& path : {model_path("plain"), model_path("f16_compressed"), sharded_path()}) {
    for (const unsigned threads : {1U, 4U}) {
      const Reader reader = Reader::open(path, {.map = threads == 1, .threads = threads});
      std::vector<std::string> values(requests.size());
      std::vector<MutableBytes> buffers(requests.size());
      for (std::size_t index = 0; index < requests.size(); ++index) {
        values[index].resize(reader.byte_size(requests[index].name, requests[index].options));
        buffers[index] = room_in(values[index]);
      }
      reader.read_many(requests, buffers);
      for (std::size_t index = 0; index < requests.size(); ++index) {
        INFO(path.string(), ", request ", index);
        CHECK((values[index] == copy_of(alone.get(requests[index].name, requests[index].options))));
      }
    }
  }
}

/// Lends each piece a buffer of its own, as a device would from its staging memory.
class StagedTarget final : public TransferTarget {
 public:
  [[nodiscard]] MutableBytes buffer_for(std::size_t tensor, std::uint64_t offset, std::size_t byte_size) override {
    const std::lock_guard lock(mutex_);
    largest_piece = std::max(largest_piece, byte_size);
    return room_in(lent[{tensor, offset}] = std::string(byte_size, '\0'));
  }

  void take(std::size_t tensor, std::uint64_t offset, Bytes piece) override {
    const std::lock_guard lock(mutex_);
    std::string& values = taken[tensor];
    values.resize(std::max<std::size_t>(values.size(), offset + piece.size()));
    values.replace(offset, piece.size(), text_in(piece));
    lent.erase({tensor, offset});
  }

  std::map<std::pair<std::size_t, std::uint64_t>, std::string> lent;
  std::map<std::size_t, std::string> taken;
  std::size_t largest_piece = 0;

 private:
  std::mutex mutex_;
};

TEST_CASE("reader: a target gets every piece, and none that is damaged or wrongly asked for") {
  std::string file = read_file(model_path("f16_compressed"));
  const std::vector<ReadRequest> requests = {{"other", {.cast = DType::f64}}, {"embedding"}};
  StagedTarget whole;
  Reader::open_memory(bytes_in(file), {.threads = 3}).read_many(requests, whole);
  CHECK((whole.taken[0] == bytes_of(cast(model().at("other"), DType::f64))));
  CHECK((whole.taken[1] == bytes_of(model().at("embedding"))));
  CHECK((whole.lent.empty() && whole.largest_piece <= Reader::most_piece_bytes));

  file[file.size() / 3] ^= 1;
  const Reader damaged = Reader::open_memory(bytes_in(file), {.threads = 3});
  StagedTarget target;
  const std::vector<ReadRequest> misnamed = {{"other"}, {"absent"}};
  check_error(ErrorCode::not_found, "no tensor \"absent\"", [&] { damaged.read_many(misnamed, target); });
  CHECK(target.largest_piece == 0);
  check_error(ErrorCode::corrupt, "tensor \"embedding\": checksum mismatch",
              [&] { damaged.read_many(requests, target); });
  CHECK(target.lent.size() == 1);
  check_error(ErrorCode::invalid_argument, "2 requests came with 0 buffers",
              [&] { damaged.read_many(requests, std::span<const MutableBytes>()); });
}

}  // namespace
}  // namespace tensorctl::testing
