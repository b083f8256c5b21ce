#include "support/support.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <numeric>
#include <sstream>

namespace tensorctl {

std::ostream& operator<<(std::ostream& stream, ErrorCode code) { return stream << to_string(code); }
std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << to_string(dtype); }
std::ostream& operator<<(std::ostream& stream, const Value& value) { return stream << to_string(value); }

}  // namespace tensorctl

namespace tensorctl::testing {
namespace {

class UnmappedStorage final : public Storage {
 public:
  explicit UnmappedStorage(std::string bytes) : bytes_(std::move(bytes)) {}
  [[nodiscard]] std::uint64_t size() const override { return bytes_.size(); }

 private:
  void do_read(std::uint64_t offset, MutableBytes into) const override {
    std::memcpy(into.data(), bytes_.data() + offset, into.size());
  }

  std::string bytes_;
};

}  // namespace

Error error_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error;
  }
  FAIL("no error was thrown");
  std::abort();
}

void check_error(ErrorCode code, std::string_view words, const std::function<void()>& work) {
  INFO("expected: ", words);
  const Error error = error_of(work);
  INFO("found: ", std::string(error.what()));
  CHECK(error.code() == code);
  CHECK(contains(error.what(), words));
}

TemporaryFolder::TemporaryFolder() {
  std::random_device random;
  do {
    path_ = fs::temp_directory_path() / ("tensorctl-test-" + std::to_string(random()));
  } while (!fs::create_directory(path_));
  fs::permissions(path_, fs::perms::owner_all);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::vector<std::string> TemporaryFolder::names(const std::string& subfolder) const {
  std::vector<std::string> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_ / subfolder))
    found.push_back(entry.path().filename().string());
  std::sort(found.begin(), found.end());
  return found;
}

std::string read_file(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  REQUIRE_MESSAGE(file.is_open(), path.string());
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return bytes.str();
}

void write_file(const fs::path& path, std::string_view bytes) {
  fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << bytes;
}

StoragePtr unmapped(std::string bytes) { return std::make_shared<UnmappedStorage>(std::move(bytes)); }

StoragePtr mapped(std::string bytes) {
  const auto owner = std::make_shared<std::string>(std::move(bytes));
  return borrow_storage(std::as_bytes(std::span(*owner)), owner);
}

Checkpoint checkpoint_of(const std::vector<Tensor>& tensors) {
  Checkpoint checkpoint;
  for (const Tensor& tensor : tensors) checkpoint.add(tensor);
  return checkpoint;
}

std::string bytes_of(const Storage& storage) {
  std::string bytes(storage.size(), '\0');
  storage.read(0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

std::string bytes_of(const Tensor& tensor) {
  std::string bytes(tensor.byte_size(), '\0');
  read_into(tensor, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

std::string random_bytes(std::size_t count, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<std::uint64_t> words(count / 8 + 1);
  for (std::uint64_t& word : words) word = random();
  return raw(words).substr(0, count);
}

std::vector<float> random_weights(std::size_t count, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::normal_distribution<float> normal(0, 0.02F);
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

std::vector<float> counting(std::size_t count) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), 0.0F);
  return values;
}

Tensor view_of(Tensor base, std::string name, Shape shape, Shape strides, std::uint64_t first_element) {
  base.name = std::move(name);
  base.shape = std::move(shape);
  base.strides = std::move(strides);
  base.byte_offset = first_element * info(base.dtype).block_bytes;
  return base;
}

std::string safetensors_file(std::string_view header, std::string_view data) {
  return raw<std::uint64_t>({header.size()}).append(header).append(data);
}

}  // namespace tensorctl::testing
