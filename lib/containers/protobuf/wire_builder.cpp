// Encodes fields, and streams the finished message to a sink.
#include "containers/protobuf/wire_builder.h"

#include <algorithm>
#include <protozero/varint.hpp>

#include "containers/protobuf/wire_file.h"
#include "core/checked.h"
#include "pipeline/scan.h"

namespace tensorctl {

void append_varint(std::string& to, std::uint64_t value) { protozero::write_varint(std::back_inserter(to), value); }

WireBuilder::WireBuilder(std::string_view kept) {
  if (kept.empty()) return;
  WireFile file(kept);
  ByteRange rest = file.whole();
  while (const auto field = file.next(rest)) kept_.emplace_back(field->number, file.verbatim(*field));
  std::stable_sort(kept_.begin(), kept_.end(),
                   [](const auto& left, const auto& right) { return left.first < right.first; });
}

void WireBuilder::add_kept(std::uint32_t up_to_number) {
  for (; kept_added_ < kept_.size() && kept_[kept_added_].first <= up_to_number; ++kept_added_) {
    tail_ += kept_[kept_added_].second;
  }
}

void WireBuilder::start_field(std::uint32_t number, std::uint32_t wire_type) {
  add_kept(number);
  append_varint(tail_, number << 3 | wire_type);
}

void WireBuilder::end_part(StoragePtr value, std::string tensor) {
  parts_bytes_ = checked_add(parts_bytes_, tail_.size() + value->size());
  parts_.push_back({std::exchange(tail_, {}), std::move(value), std::move(tensor)});
}

WireBuilder& WireBuilder::integer(std::uint32_t number, std::int64_t value) {
  start_field(number, static_cast<std::uint32_t>(WireType::varint));
  append_varint(tail_, static_cast<std::uint64_t>(value));
  return *this;
}

WireBuilder& WireBuilder::integer_unless_zero(std::uint32_t number, std::int64_t value) {
  return value == 0 ? *this : integer(number, value);
}

WireBuilder& WireBuilder::fixed32(std::uint32_t number, std::uint32_t bits) {
  start_field(number, static_cast<std::uint32_t>(WireType::fixed32));
  append_little_endian(tail_, bits);
  return *this;
}

WireBuilder& WireBuilder::float32(std::uint32_t number, float value) {
  return fixed32(number, std::bit_cast<std::uint32_t>(value));
}

WireBuilder& WireBuilder::float64(std::uint32_t number, double value) {
  start_field(number, static_cast<std::uint32_t>(WireType::fixed64));
  append_little_endian(tail_, value);
  return *this;
}

WireBuilder& WireBuilder::bytes(std::uint32_t number, std::string_view value) {
  start_field(number, static_cast<std::uint32_t>(WireType::bytes));
  append_varint(tail_, value.size());
  return verbatim(value);
}

WireBuilder& WireBuilder::bytes_unless_empty(std::uint32_t number, std::string_view value) {
  return value.empty() ? *this : bytes(number, value);
}

WireBuilder& WireBuilder::storage(std::uint32_t number, StoragePtr value, std::string tensor) {
  start_field(number, static_cast<std::uint32_t>(WireType::bytes));
  append_varint(tail_, value->size());
  end_part(std::move(value), std::move(tensor));
  return *this;
}

WireBuilder& WireBuilder::message(std::uint32_t number, WireBuilder nested) {
  start_field(number, static_cast<std::uint32_t>(WireType::bytes));
  append_varint(tail_, nested.size());
  for (Part& part : nested.parts_) {
    tail_ += part.before;
    end_part(std::move(part.storage), std::move(part.tensor));
  }
  return verbatim(nested.tail_);
}

WireBuilder& WireBuilder::verbatim(std::string_view fields) {
  tail_ += fields;
  return *this;
}

std::uint64_t WireBuilder::size() {
  add_kept(UINT32_MAX);
  return parts_bytes_ + tail_.size();
}

std::string WireBuilder::take() {
  assert(parts_.empty());
  add_kept(UINT32_MAX);
  return std::exchange(tail_, {});
}

void WireBuilder::write(Sink& sink, unsigned threads) {
  sink.reserve(size());
  std::vector<ScanItem> items;
  items.reserve(parts_.size());
  for (const Part& part : parts_) items.push_back({part.tensor, {part.storage}});
  scan(items, {.threads = threads}, [&](const Piece& piece) {
    if (piece.index == 0) sink.write(as_bytes(parts_[piece.item].before));
    sink.write(piece.first);
  });
  sink.write(as_bytes(tail_));
}

}  // namespace tensorctl
