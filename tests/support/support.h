#pragma once

#include <doctest/doctest.h>

#include <filesystem>
#include <functional>
#include <ostream>
#include <random>
#include <string>
#include <vector>

#include "tensorctl/tensorctl.h"

namespace tensorctl {

// For doctest's messages.
std::ostream& operator<<(std::ostream& stream, ErrorCode code);
std::ostream& operator<<(std::ostream& stream, DType dtype);
std::ostream& operator<<(std::ostream& stream, const Value& value);

}  // namespace tensorctl

namespace tensorctl::testing {

namespace fs = std::filesystem;

/// The Error that `work` throws. Fails the test if it throws none.
Error error_of(const std::function<void()>& work);

/// Checks the code and a part of the message.
void check_error(ErrorCode code, std::string_view words, const std::function<void()>& work);

inline void check_error(ErrorCode code, Remedy remedy, const std::function<void()>& work) {
  const Error error = error_of(work);
  CHECK(error.code() == code);
  CHECK((error.remedy() == remedy));
}

[[nodiscard]] inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  [[nodiscard]] const fs::path& path() const { return path_; }
  [[nodiscard]] fs::path operator/(const std::string& name) const { return path_ / name; }
  /// Sorted, hidden files included.
  [[nodiscard]] std::vector<std::string> names(const std::string& subfolder = "") const;

 private:
  fs::path path_;
};

[[nodiscard]] std::string read_file(const fs::path& path);
void write_file(const fs::path& path, std::string_view bytes);

class StringSink final : public Sink {
 public:
  void write(Bytes bytes) override { text.append(reinterpret_cast<const char*>(bytes.data()), bytes.size()); }

  std::string text;
};

/// Bytes that are read like those of a file: never mapped, and not recognised by their address.
[[nodiscard]] StoragePtr unmapped(std::string bytes);
[[nodiscard]] StoragePtr mapped(std::string bytes);

[[nodiscard]] std::string saved(const Checkpoint& checkpoint, const SaveOptions& options = {});
[[nodiscard]] Checkpoint loaded(std::string file, const LoadOptions& options = {});
[[nodiscard]] Checkpoint checkpoint_of(const std::vector<Tensor>& tensors);

[[nodiscard]] std::string bytes_of(const Storage& storage);
[[nodiscard]] std::string bytes_of(const Tensor& tensor);

template <class T>
[[nodiscard]] std::string raw(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

[[nodiscard]] std::string random_bytes(std::size_t count, std::uint64_t seed);
/// From N(0, 0.02).
[[nodiscard]] std::vector<float> random_weights(std::size_t count, std::uint64_t seed);
/// 0, 1, 2 ...
[[nodiscard]] std::vector<float> counting(std::size_t count);
[[nodiscard]] Tensor view_of(Tensor base, std::string name, Shape shape, Shape strides, std::uint64_t first_element);

/// A safetensors file with this header.
[[nodiscard]] std::string safetensors_file(std::string_view header, std::string_view data = "");

/// A small checkpoint that uses every part of the model.
[[nodiscard]] Checkpoint every_feature();

/// Holds two checkpoints against each other, without the library's own diff.
void check_same(const Checkpoint& found, const Checkpoint& expected);

struct Outcome {
  int status = 0;
  std::string out;
  std::string err;
};

/// Runs a shell command in `folder`, with the built programs on the PATH.
Outcome run_shell(const TemporaryFolder& folder, const std::string& command);

}  // namespace tensorctl::testing
