// The tables of a FlatBuffer, read from a file instead of from memory.
#pragma once

#include <optional>
#include <vector>

#include "formats/kit/arrays/paged_file.h"
#include "tensorctl/tensor.h"

namespace tensorctl::tflite {

/// A field that is absent is zero or empty. All of it throws Error: corrupt, limit.
class FlatTable {
 public:
  using Field = unsigned;

  [[nodiscard]] static FlatTable root(PagedFile& file);

  template <class T>
  [[nodiscard]] T scalar(Field field, T absent = {}) const {
    const std::optional<std::uint64_t> position = find(field);
    return position ? file_->number<T>(*position, "a TFLite table") : absent;
  }

  template <class T>
  [[nodiscard]] std::vector<T> numbers(Field field) const {
    const std::string bytes = read(vector(field, sizeof(T)));
    std::vector<T> values(bytes.size() / sizeof(T));
    if (!values.empty()) std::memcpy(values.data(), bytes.data(), bytes.size());
    return values;
  }

  [[nodiscard]] std::string string(Field field) const { return read(vector(field, 1)); }
  /// Where the elements of a vector lie. They are not read.
  [[nodiscard]] ByteRange vector(Field field, std::uint64_t element_bytes) const;
  [[nodiscard]] std::optional<FlatTable> table(Field field) const;
  [[nodiscard]] std::vector<FlatTable> tables(Field field) const;

 private:
  FlatTable(PagedFile& file, std::uint64_t position);
  [[nodiscard]] std::optional<std::uint64_t> find(Field field) const;
  /// An offset counts from where it lies.
  [[nodiscard]] static std::uint64_t follow(PagedFile& file, std::uint64_t position);
  [[nodiscard]] std::string read(ByteRange range) const {
    return file_->read(range.begin, range.size(), "a TFLite vector");
  }

  PagedFile* file_;
  std::uint64_t position_;
  std::uint64_t vtable_;
  std::uint16_t vtable_bytes_;
};

}  // namespace tensorctl::tflite
