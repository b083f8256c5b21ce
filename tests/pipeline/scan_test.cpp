#include "pipeline/scan.h"

#include <atomic>

#include "core/checked.h"
#include "io/local/read/file_source.h"
#include "pipeline/read_window.h"
#include "support/support.h"

namespace tensorctl::testing {
namespace {

class FailingStorage final : public Storage {
 public:
  explicit FailingStorage(bool fails_late) : fails_late_(fails_late) {}
  [[nodiscard]] std::uint64_t size() const override { return 3 * chunk_bytes; }
  void confirm_reads() const override {
    if (fails_late_) throw Error(ErrorCode::corrupt, "bad record");
  }

 private:
  void do_read(std::uint64_t offset, MutableBytes /*into*/) const override {
    if (!fails_late_ && offset > 0) throw Error(ErrorCode::corrupt, "bad at " + std::to_string(offset));
  }

  bool fails_late_;
};

class OrderedStorage final : public Storage {
 public:
  [[nodiscard]] std::uint64_t size() const override { return 40 * chunk_bytes; }
  [[nodiscard]] bool is_sequential() const override { return true; }

 private:
  void do_read(std::uint64_t offset, MutableBytes into) const override {
    if (position_.exchange(offset + into.size()) != offset) throw Error(ErrorCode::io, "out of order");
  }

  mutable std::atomic<std::uint64_t> position_ = 0;
};

TEST_CASE("scan: pieces finish in order on any number of threads") {
  std::vector<ScanItem> items;
  std::string expected;
  for (std::size_t index = 0; index < 700; ++index) {
    const std::string bytes = random_bytes(index % 100 == 1 ? 2 * chunk_bytes + index : index % 7, index);
    expected += bytes;
    items.push_back({"t", {index % 3 == 0 ? mapped(bytes) : unmapped(bytes)}});
  }
  for (const unsigned threads : {1U, 2U, 9U}) {
    StringSink sink;
    std::size_t ends = 0;
    scan(items, {.threads = threads}, [&](const Piece& piece) {
      sink.write(piece.first);
      ends += piece.is_last ? 1 : 0;
    });
    CHECK((sink.text == expected));
    CHECK(ends == items.size());
  }
}

TEST_CASE("scan: small pieces of files come back right in any order, and a file that shrank is noticed") {
  const TemporaryFolder folder;
  const std::array contents = {random_bytes(200'000, 1), random_bytes(200'000, 2), random_bytes(200'000, 3)};
  std::vector<StoragePtr> files;
  for (const std::string& content : contents) {
    const fs::path path = folder / std::to_string(files.size());
    write_file(path, content);
    files.push_back(open_file(path));
  }
  std::mt19937_64 random(5);
  std::vector<ScanItem> items;
  std::string expected;
  for (std::size_t offset = 0, file = 0; offset < 200'000; offset += random() % 3) {
    if (random() % 50 == 0) file = random() % 3;
    if (random() % 50 == 0) offset -= std::min<std::size_t>(offset, random() % 900);
    const std::size_t size = std::min<std::size_t>(1 + random() % 300, 200'000 - offset);
    const std::size_t other = (file + 1) % 3;
    items.push_back({"t", {slice_storage(files[file], offset, size)}, {slice_storage(files[other], offset, size)}});
    expected += contents.at(file).substr(offset, size) + contents.at(other).substr(offset, size);
    offset += size;
  }
  StringSink sink;
  const auto read_all = [&] {
    scan(items, {.threads = 3}, [&](const Piece& piece) {
      sink.write(piece.first);
      sink.write(piece.second);
    });
  };
  read_all();
  CHECK((sink.text == expected));
  fs::resize_file(folder / "1", 100'001);
  check_error(ErrorCode::corrupt, "shrank", read_all);
}

TEST_CASE("scan: small reads that follow each other share one call") {
  const std::string content = random_bytes(20'000, 1);
  int calls = 0;
  const auto fill = [&](std::uint64_t offset, MutableBytes into) {
    ++calls;
    return content.copy(reinterpret_cast<char*>(into.data()), into.size(), offset);
  };
  const std::uint64_t id = ReadWindow::new_file_id();
  std::array<std::byte, 100> bytes{};
  const ReadWindow window;
  CHECK(!ReadWindow::read(id, 0, bytes, fill));
  for (std::size_t offset = 100; offset < content.size(); offset += 100) {
    REQUIRE(ReadWindow::read(id, offset, bytes, fill));
    CHECK((as_text(bytes) == content.substr(offset, 100)));
  }
  CHECK(calls == 1);
  CHECK(!ReadWindow::read(id, 50, bytes, fill));
}

TEST_CASE("scan: a sequential storage is read in order") {
  const std::vector<ScanItem> items = {{"t", {std::make_shared<OrderedStorage>()}}};
  std::uint64_t total = 0;
  scan(items, {.threads = 8}, [&](const Piece& piece) { total += piece.first.size(); });
  CHECK(total == 40 * chunk_bytes);
}

TEST_CASE("scan: the first failure is the one reported, with its tensor") {
  const std::vector<ScanItem> items = {{"late", {std::make_shared<FailingStorage>(true)}},
                                       {"early", {std::make_shared<FailingStorage>(false)}}};
  check_error(ErrorCode::corrupt, "tensor \"early\": bad at 1048576",
              [&] { scan(items, {.threads = 4}, [](const Piece&) {}); });

  std::vector<std::string> reported;
  const auto on_error = [&](std::size_t /*item*/, const Error& error) { reported.emplace_back(error.what()); };
  scan(items, {.threads = 4, .on_error = on_error}, [](const Piece&) {});
  CHECK(reported == std::vector<std::string>{"tensor \"early\": bad at 1048576", "tensor \"late\": bad record"});
}

}  // namespace
}  // namespace tensorctl::testing
