// Emits the opcodes for each kind of value.
#include "containers/pickle/pickle_writer.h"

#include <bit>

#include "containers/pickle/big_integers.h"
#include "core/checked.h"

namespace tensorctl::pytorch {

using pickle::Op;

PickleWriter::PickleWriter() {
  op(Op::proto);
  bytes_ += '\2';
}

void PickleWriter::integer(std::int64_t number) {
  if (number >= 0 && number <= UINT8_MAX) {
    op(Op::uint1);
    append_little_endian(bytes_, static_cast<std::uint8_t>(number));
  } else if (number >= INT32_MIN && number <= INT32_MAX) {
    op(Op::int4);
    append_little_endian(bytes_, static_cast<std::int32_t>(number));
  } else {
    op(Op::long1);
    append_little_endian<std::uint8_t>(bytes_, sizeof number);
    append_little_endian(bytes_, number);
  }
}

void PickleWriter::big_integer(const BigInteger& number) {
  const std::string digits = pickle::from_decimal(number.decimal);
  if (digits.size() > UINT8_MAX)
    fail(ErrorCode::unsupported, "torch.load refuses an integer of {} bytes", digits.size());
  op(Op::long1);
  bytes_ += static_cast<char>(digits.size()) + digits;
}

void PickleWriter::real(double number) {
  op(Op::float8);
  append_little_endian(bytes_, __builtin_bswap64(std::bit_cast<std::uint64_t>(number)));
}

void PickleWriter::string(std::string_view utf8) {
  if (utf8.size() > INT32_MAX)
    fail(ErrorCode::unsupported, "a value of {} is too long for torch.load", size_text(utf8.size()));
  op(Op::text4);
  append_little_endian(bytes_, static_cast<std::uint32_t>(utf8.size()));
  bytes_ += utf8;
}

void PickleWriter::bytes(std::string_view content) {
  std::string code_points;
  for (const char character : content) {
    const auto byte = static_cast<unsigned char>(character);
    if (byte >= 0x80) code_points += static_cast<char>(0xC0U | static_cast<unsigned>(byte >> 6U));
    code_points += static_cast<char>(byte >= 0x80 ? byte & 0xBFU : byte);
  }
  call("_codecs.encode", [&] {
    string(code_points);
    string("latin1");
  });
}

void PickleWriter::global(std::string_view name) {
  const auto [entry, is_new] =
      memo_of_global_.try_emplace(std::string(name), static_cast<std::uint32_t>(memo_of_global_.size()));
  if (is_new) {
    op(Op::global);
    const std::size_t dot = name.rfind('.');
    bytes_ += text("{}\n{}\n", name.substr(0, dot), name.substr(dot + 1));
  }
  // There are fewer than 256 names that we write.
  op(is_new ? Op::put1 : Op::get1);
  append_little_endian(bytes_, static_cast<std::uint8_t>(entry->second));
}

void PickleWriter::integer_tuple(const std::vector<std::int64_t>& numbers) {
  tuple([&] {
    for (const std::int64_t number : numbers) integer(number);
  });
}

void PickleWriter::marked(const std::function<void()>& fill, Op end) {
  op(Op::mark);
  const std::size_t start = bytes_.size();
  fill();
  if (bytes_.size() != start) return op(end);
  bytes_.pop_back();
  if (end == Op::tuple) op(Op::empty_tuple);
}

void PickleWriter::tuple(const std::function<void()>& fill) { marked(fill, Op::tuple); }

void PickleWriter::list(const std::function<void()>& fill) {
  op(Op::empty_list);
  marked(fill, Op::appends);
}

void PickleWriter::set_items(const std::function<void()>& fill) { marked(fill, Op::set_items); }

void PickleWriter::call(std::string_view function, const std::function<void()>& fill) {
  global(function);
  tuple(fill);
  op(Op::reduce);
}

std::string PickleWriter::finish() && {
  op(Op::stop);
  return std::move(bytes_);
}

}  // namespace tensorctl::pytorch
