#include "tensorctl/reader.h"

#include <fcntl.h>
#ifndef _WIN32
#include <sys/wait.h>
#endif

#include <atomic>
#include <cstring>
#include <fstream>
#include <mutex>
#include <set>
#include <thread>

#include "os/descriptor.h"
#include "reader/support/allocations.h"
#include "reader/support/model.h"

namespace tensorctl::testing {
namespace {

const std::vector<std::string> model_files = {"plain", "compressed", "f16", "f16_compressed"};

std::string_view expected_rows(RowRange rows = {0, embedding_rows}) {
  static const std::string whole = bytes_of(model().at("embedding"));
  return std::string_view(whole).substr(rows.begin * row_bytes, (rows.end - rows.begin) * row_bytes);
}

bool holds(const TensorData& data, std::string_view expected) { return text_in(data.bytes()) == expected; }
std::uintptr_t address_of(const TensorData& data) { return reinterpret_cast<std::uintptr_t>(data.bytes().data()); }

void check_tensors(const Reader& reader, const Checkpoint& expected) {
  for (const Tensor& tensor : expected.tensors()) {
    INFO(printable(tensor.name));
    const TensorData data = reader.get(tensor.name);
    CHECK(data.dtype() == tensor.dtype);
    CHECK(data.shape() == tensor.shape);
    CHECK(holds(data, bytes_of(tensor)));
  }
}

/// A file behind a read callback, which notes what is asked of it.
struct WatchedFile {
  explicit WatchedFile(const std::string& name) : bytes(read_file(model_path(name))) {}

  Reader open(const ReaderOptions& options = {}) {
    const auto read = [this](std::uint64_t offset, MutableBytes into) {
      std::memcpy(into.data(), bytes.data() + offset, into.size());
      const std::lock_guard lock(mutex);
      bytes_read += into.size();
      last_offset = offset;
      threads.insert(std::this_thread::get_id());
    };
    return Reader::open_callback(bytes.size(), read, options);
  }

  std::string bytes;
  std::mutex mutex;
  std::uint64_t bytes_read = 0;
  std::uint64_t last_offset = 0;
  std::set<std::thread::id> threads;
};

TEST_CASE("reader: every source gives every kind of tensor, the metadata and the graph") {
  const TemporaryFolder folder;
  for (const std::string name : {"features", "features_compressed"}) {
    WatchedFile file(name);
    write_file(folder / "package", std::string(5001, 'x') + file.bytes + "more");
    const auto open_asset = [&](bool map) {
      const Descriptor package(::open((folder / "package").string().c_str(), O_RDONLY));
      return Reader::open_descriptor(package.get(), 5001, file.bytes.size(), {.map = map});
    };
    for (const Reader& reader :
         {Reader::open(model_path(name)), Reader::open(model_path(name), {.map = false}),
          Reader::open_memory(bytes_in(file.bytes)), open_asset(true), open_asset(false), file.open()}) {
      check_same(reader.checkpoint(), every_feature());
      check_tensors(reader, every_feature());
    }
  }
}

TEST_CASE("reader: safetensors, and a copy where the values are misaligned") {
  const std::string header = R"({"w":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}  )";
  const std::string values = raw<float>({1, 2});
  const std::string aligned = safetensors_file(header, values);
  const TensorData in_place = Reader::open_memory(bytes_in(aligned)).get("w");
  CHECK((in_place.is_zero_copy() && holds(in_place, values)));

  const std::string odd = safetensors_file(header + " ", values);
  const TensorData copied = Reader::open_memory(bytes_in(odd), {.alignment = 64}).get("w");
  CHECK((!copied.is_zero_copy() && holds(copied, values) && address_of(copied) % 64 == 0));
  CHECK(!Reader::open_memory(bytes_in(odd)).get("w").is_zero_copy());
  check_error(ErrorCode::unsupported, "not aligned to 4 bytes",
              [&] { (void)Reader::open_memory(bytes_in(odd), {.require_zero_copy = true}).get("w"); });
}

TEST_CASE("reader: raw tensors are aligned, allocate next to nothing, and outlive the reader") {
  std::optional<TensorData> data;
  const Allocations made = allocations_of(
      [&] { data = Reader::open(model_path("plain"), {.require_zero_copy = true, .alignment = 64}).get("embedding"); });
  CHECK(made.bytes < expected_rows().size() / 100);
  CHECK((data->is_zero_copy() && address_of(*data) % 64 == 0 && holds(*data, expected_rows())));
}

TEST_CASE("reader: insisting on zero copy says what stands in the way") {
  const auto get = [](const std::string& name, bool map = true, ReadAs as = ReadAs::declared) {
    return Reader::open(model_path(name), {.map = map, .require_zero_copy = true}).get("embedding", {.as = as});
  };
  check_error(ErrorCode::unsupported, "it is compressed", [&] { get("compressed"); });
  check_error(ErrorCode::unsupported, "stored as f16, not f32", [&] { get("f16"); });
  check_error(ErrorCode::unsupported, "read, not mapped", [&] { get("plain", false); });
  CHECK(get("f16", true, ReadAs::stored).dtype() == DType::f16);
}

TEST_CASE("reader: tied tensors give one pointer, also after decoding and after a release") {
  for (const std::string& name : model_files) {
    INFO(name);
    const Reader reader = Reader::open(model_path(name));
    const TensorData embedding = reader.get("embedding");
    CHECK(address_of(reader.get("head")) == address_of(embedding));
    reader.release("head");
    CHECK(holds(embedding, expected_rows()));
    CHECK(address_of(reader.get("head")) == address_of(embedding));
  }
}

TEST_CASE("reader: floats come as stored or widened, and are never rounded") {
  const Reader reader = Reader::open(model_path("f16_compressed"));
  CHECK(holds(reader.get("embedding", {.as = ReadAs::stored}), bytes_of(cast(model().at("embedding"), DType::f16))));
  CHECK(holds(reader.get("brain", {.as = ReadAs::f32}), raw<float>({1, -2})));
  CHECK(reader.get("brain").dtype() == DType::bf16);
  check_error(ErrorCode::unsupported, "i64 cannot be widened", [&] { (void)reader.get("ids", {.as = ReadAs::f32}); });
  check_error(ErrorCode::unsupported, "f64 cannot be widened",
              [&] { (void)Reader::open(model_path("features")).get("scalar", {.as = ReadAs::f32}); });
}

TEST_CASE("reader: any range of rows, into its memory or the caller's") {
  std::mt19937_64 random(4);
  for (int round = 0; round < 32; ++round) {
    const std::string& name = model_files[random() % model_files.size()];
    const Reader reader = Reader::open(model_path(name), {.map = round % 2 == 0, .threads = round % 4 < 2 ? 1U : 3U});
    RowRange rows{.begin = random() % (round % 3 == 0 ? 100 : embedding_rows)};
    rows.end = rows.begin + random() % (embedding_rows + 1 - rows.begin);
    INFO("round ", round, ": ", name, ", rows ", rows.begin, " to ", rows.end);
    if (round % 5 == 0) reader.prefetch("head");
    const TensorData data = reader.get("embedding", {.rows = rows});
    CHECK(data.shape() == Shape{static_cast<std::int64_t>(rows.end - rows.begin), model_width});
    CHECK(holds(data, expected_rows(rows)));
    std::string misaligned(reader.byte_size("embedding", {.rows = rows}) + 1, '\0');
    reader.read_into("embedding", std::as_writable_bytes(std::span(misaligned)).subspan(1), {.rows = rows});
    CHECK((misaligned.substr(1) == expected_rows(rows)));
  }
}

TEST_CASE("reader: rows touch only their chunks, and a prefetched tensor is kept until its release") {
  WatchedFile file("compressed");
  const Reader reader = file.open();
  CHECK(file.bytes_read < 8192);
  CHECK(holds(reader.get("embedding", {.rows = RowRange{700, 702}}), expected_rows({700, 702})));
  CHECK(file.bytes_read < file.bytes.size() / 6);

  reader.prefetch("embedding");
  const std::uint64_t after_prefetch = file.bytes_read;
  CHECK(holds(reader.get("head"), expected_rows()));
  CHECK(file.bytes_read == after_prefetch);
  reader.release("embedding");
  CHECK(holds(reader.get("head"), expected_rows()));
  CHECK(file.bytes_read > after_prefetch);
  CHECK(file.threads == std::set{std::this_thread::get_id()});
}

#ifdef __linux__
std::uint64_t resident_kib_of_mapping(const fs::path& path) {
  std::ifstream mappings("/proc/self/smaps");
  std::string word;
  while (mappings >> word && word != path.string()) continue;
  while (mappings >> word && word != "Rss:") continue;
  std::uint64_t kib = 0;
  mappings >> kib;
  return kib;
}

TEST_CASE("reader: a release gives mapped pages back" * doctest::test_suite("needs a real kernel")) {
  const TemporaryFolder folder;
  fs::copy_file(model_path("plain"), folder / "copy");
  const Reader reader = Reader::open(folder / "copy");
  const TensorData data = reader.get("embedding");
  const std::uint64_t before = resident_kib_of_mapping(folder / "copy");
  reader.release("head");
  CHECK(before >= resident_kib_of_mapping(folder / "copy") + 6000);
  CHECK(holds(data, expected_rows()));
}
#endif

TEST_CASE("reader: a release leaves the caller's buffer as it is") {
  const std::string file = read_file(model_path("plain"));
  const Reader reader = Reader::open_memory(bytes_in(file));
  CHECK(reader.get("embedding").is_zero_copy());
  reader.release("embedding");
  CHECK((file == read_file(model_path("plain"))));
}

TEST_CASE("reader: a damaged chunk names its tensor, and the other chunks still load") {
  for (const std::string& name : model_files) {
    INFO(name);
    WatchedFile file(name);
    (void)file.open().get("embedding", {.rows = RowRange{700, 701}});
    file.bytes[file.last_offset + 9] ^= 1;
    for (const Reader& reader : {Reader::open_memory(bytes_in(file.bytes)), file.open({.threads = 2})}) {
      for (int attempt = 0; attempt < 2; ++attempt) {
        check_error(ErrorCode::corrupt, "tensor \"head\": checksum mismatch", [&] { (void)reader.get("head"); });
      }
      CHECK(holds(reader.get("embedding", {.rows = RowRange{0, 10}}), expected_rows({0, 10})));
      CHECK(holds(reader.get("other"), bytes_of(model().at("other"))));
    }
    if (name == "plain") CHECK(!holds(file.open({.verify = false}).get("head"), expected_rows()));
  }
}

TEST_CASE("reader: many threads share one") {
  const std::string_view expected = expected_rows();
  for (const std::string name : {"plain", "f16_compressed"}) {
    const Reader reader = Reader::open(model_path(name), {.threads = 2});
    std::atomic<int> wrong = 0;
    std::vector<std::thread> threads;
    for (std::uint64_t number = 0; number < 4; ++number) {
      threads.emplace_back([&, number] {
        for (std::uint64_t round = 0; round < 3; ++round) {
          const RowRange rows{300 * number + round, 300 * number + 9};
          if (!holds(reader.get("head", {.rows = rows}), expected_rows(rows))) ++wrong;
          if (!holds(reader.get(number % 2 == 0 ? "head" : "embedding"), expected)) ++wrong;
          reader.release("embedding");
        }
      });
    }
    for (std::thread& thread : threads) thread.join();
    CHECK(wrong == 0);
  }
}

TEST_CASE("reader: the same threads serve every tensor") {
  const std::string bytes = read_file(model_path("compressed"));
  std::atomic<int> threads_seen = 0;
  const auto read = [&](std::uint64_t offset, MutableBytes into) {
    // Not thread ids, which a new thread may take over.
    thread_local bool is_seen = false;
    if (!std::exchange(is_seen, true)) ++threads_seen;
    std::memcpy(into.data(), bytes.data() + offset, into.size());
  };
  const Reader reader = Reader::open_callback(bytes.size(), read, {.threads = 3});
  for (int round = 0; round < 8; ++round) {
    CHECK(holds(reader.get("embedding"), expected_rows()));
    reader.release("embedding");
  }
  CHECK(threads_seen <= 3);
}

#ifndef _WIN32
TEST_CASE("reader: the child of a fork reads and closes without the parent's threads") {
  std::optional<Reader> reader = Reader::open(model_path("compressed"), {.threads = 3});
  CHECK(holds(reader->get("other"), bytes_of(model().at("other"))));
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(60);
    const bool is_right = holds(reader->get("embedding"), expected_rows());
    reader.reset();
    ::_exit(is_right ? 0 : 1);
  }
  int status = -1;
  REQUIRE(::waitpid(child, &status, 0) == child);
  CHECK(status == 0);
}
#endif

TEST_CASE("reader: of several damaged chunks the first is named, on any number of threads") {
  for (const std::string name : {"plain", "compressed"}) {
    WatchedFile file(name);
    for (const std::uint64_t row : {600U, 800U, 1100U}) {
      (void)file.open({.verify = false}).get("embedding", {.rows = RowRange{row / 256 * 256, row / 256 * 256 + 256}});
      file.bytes[file.last_offset - 8] ^= '\xFF';
    }
    std::set<std::string> messages;
    for (const unsigned threads : {1U, 2U, 8U}) {
      try {
        (void)Reader::open_memory(bytes_in(file.bytes), {.threads = threads}).get("embedding");
        messages.insert("no error");
      } catch (const Error& error) {
        messages.insert(error.what());
      }
    }
    REQUIRE(messages.size() == 1);
    CHECK(messages.begin()->find("checksum mismatch") != std::string::npos);
  }
}

TEST_CASE("reader: wrong arguments and wrong files say what is wrong") {
  const Reader reader = Reader::open(model_path("features"));
  const auto rows_of = [&](std::string_view name, RowRange rows) { (void)reader.get(name, {.rows = rows}); };
  check_error(ErrorCode::not_found, "features.tckpt: there is no tensor \"x\"", [&] { (void)reader.get("x"); });
  check_error(ErrorCode::invalid_argument, "outside the shape [4, 6]", [&] { rows_of("weight", {2, 5}); });
  check_error(ErrorCode::invalid_argument, "a scalar has no rows", [&] { rows_of("scalar", {0, 1}); });
  check_error(ErrorCode::unsupported, "inside a block", [&] { rows_of("blocks", {1, 2}); });
  check_error(ErrorCode::invalid_argument, "the buffer has 0", [&] { reader.read_into("bias", {}); });

  const TemporaryFolder folder;
  const std::string file = read_file(model_path("features"));
  const auto open_text = [](std::string_view bytes) { (void)Reader::open_memory(bytes_in(bytes), {.label = "a"}); };
  check_error(ErrorCode::not_found, "absent", [&] { (void)Reader::open(folder / "absent"); });
  check_error(ErrorCode::not_found, "this folder has no .tckpt", [&] { (void)Reader::open(folder.path()); });
  check_error(ErrorCode::invalid_argument, "power of two", [] { (void)Reader::open_memory({}, {.alignment = 3}); });
  check_error(ErrorCode::corrupt, "a: the file is empty", [&] { open_text(""); });
  check_error(ErrorCode::corrupt, "incomplete download", [&] { open_text(file.substr(0, 200)); });
  check_error(ErrorCode::unsupported, "tensorctl convert", [&] { open_text("PK\x03\x04 and so on"); });
  const Descriptor descriptor(::open(model_path("features").string().c_str(), O_RDONLY));
  check_error(ErrorCode::invalid_argument, "outside a file",
              [&] { (void)Reader::open_descriptor(descriptor.get(), 1, file.size()); });
}

}  // namespace
}  // namespace tensorctl::testing
