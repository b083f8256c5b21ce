// Counts what a pickle takes, against the limits.
#include "containers/pickle/pickle_stream.h"

#include "containers/pickle/joblib_arrays.h"
#include "containers/pickle/pickle_opcodes.h"

namespace tensorctl::pickle {
namespace {

/// Returns false at the name of joblib's arrays, after which not every byte is an opcode.
bool skip_argument(Op op, ByteStream& stream) {
  switch (op) {
      // clang-format off
    case Op::proto: case Op::uint1: case Op::put1: case Op::get1: case Op::extension1: stream.take(1); return true;
    case Op::uint2: case Op::extension2: stream.take(2); return true;
    case Op::int4: case Op::put4: case Op::get4: case Op::extension4: stream.take(4); return true;
    case Op::float8: case Op::frame: stream.take(8); return true;
    case Op::text1: return stream.take(stream.read<std::uint8_t>()) != joblib_array_class;
    case Op::long1: case Op::old_text1: case Op::bytes1: stream.take(stream.read<std::uint8_t>()); return true;
    case Op::long4: case Op::text4: case Op::old_text4: case Op::bytes4: stream.skip(stream.read<std::uint32_t>()); return true;
    case Op::text8: case Op::bytes8: case Op::bytearray8: stream.skip(stream.read<std::uint64_t>()); return true;
    case Op::global: case Op::old_instance: stream.line(); return stream.line() != joblib_array_class;
    case Op::int_line: case Op::long_line: case Op::float_line: case Op::old_text_line: case Op::text_line:
    case Op::put_line: case Op::get_line: case Op::persistent_id_line: stream.line(); return true;
    default: return true;
      // clang-format on
  }
}

bool counts_as_value(Op op) {
  switch (op) {
      // clang-format off
    case Op::proto: case Op::frame: case Op::pop_mark: case Op::put1: case Op::put4: case Op::memoize: case Op::build:
    case Op::put_line: case Op::append: case Op::appends: case Op::set_item: case Op::set_items: case Op::add_items: return false;
    default: return true;
      // clang-format on
  }
}

}  // namespace

void check_value_count(ByteStream stream, std::uint64_t values, const Limits& limits) {
  for (Op op = stream.read<Op>(); op != Op::stop && values <= limits.max_values; op = stream.read<Op>()) {
    if (!skip_argument(op, stream)) break;
    if (counts_as_value(op)) ++values;
  }
  check_limit(values, limits.max_values, "the number of pickled values", "max_values");
}

}  // namespace tensorctl::pickle
