// A table starts with the distance back to its vtable, which has two sizes and then the offset of each field.
#include "formats/tflite/flat_table.h"

namespace tensorctl::tflite {

FlatTable::FlatTable(PagedFile& file, std::uint64_t position)
    : file_(&file),
      position_(position),
      vtable_(position -
              static_cast<std::uint64_t>(std::int64_t{file.number<std::int32_t>(position, "a TFLite table")})),
      vtable_bytes_(file.number<std::uint16_t>(vtable_, "a TFLite table")) {}

FlatTable FlatTable::root(PagedFile& file) { return {file, follow(file, 0)}; }

std::uint64_t FlatTable::follow(PagedFile& file, std::uint64_t position) {
  return position + file.number<std::uint32_t>(position, "a TFLite table");
}

std::optional<std::uint64_t> FlatTable::find(Field field) const {
  const std::uint64_t entry = sizeof(std::uint16_t) * (2 + field);
  if (entry + sizeof(std::uint16_t) > vtable_bytes_) return std::nullopt;
  const auto offset = file_->number<std::uint16_t>(vtable_ + entry, "a TFLite table");
  return offset != 0 ? std::optional(position_ + offset) : std::nullopt;
}

ByteRange FlatTable::vector(Field field, std::uint64_t element_bytes) const {
  const std::optional<std::uint64_t> position = find(field);
  if (!position) return {};
  const std::uint64_t start = follow(*file_, *position);
  const std::uint64_t begin = start + sizeof(std::uint32_t);
  return {begin, begin + file_->number<std::uint32_t>(start, "a TFLite vector") * element_bytes};
}

std::optional<FlatTable> FlatTable::table(Field field) const {
  const std::optional<std::uint64_t> position = find(field);
  return position ? std::optional(FlatTable(*file_, follow(*file_, *position))) : std::nullopt;
}

std::vector<FlatTable> FlatTable::tables(Field field) const {
  const ByteRange offsets = vector(field, sizeof(std::uint32_t));
  std::vector<FlatTable> found;
  for (std::uint64_t position = offsets.begin; position < offsets.end; position += sizeof(std::uint32_t))
    found.push_back({*file_, follow(*file_, position)});
  return found;
}

}  // namespace tensorctl::tflite
