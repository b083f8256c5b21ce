// The instructions of Python's pickle machine.
#pragma once

#include <cstdint>

namespace tensorctl::pickle {

/// The opcodes of protocols 0 to 5.
enum class Op : std::uint8_t {
  // clang-format off
  proto = 0x80, frame = 0x95, stop = '.', mark = '(', pop = '0', pop_mark = '1', dup = '2',
  none = 'N', true_value = 0x88, false_value = 0x89,
  int4 = 'J', uint1 = 'K', uint2 = 'M', long1 = 0x8a, long4 = 0x8b, float8 = 'G',
  text1 = 0x8c, text4 = 'X', text8 = 0x8d, old_text1 = 'U', old_text4 = 'T',
  bytes1 = 'C', bytes4 = 'B', bytes8 = 0x8e, bytearray8 = 0x96,
  empty_tuple = ')', tuple = 't', tuple1 = 0x85, tuple2 = 0x86, tuple3 = 0x87,
  empty_list = ']', list = 'l', append = 'a', appends = 'e',
  empty_dict = '}', dict = 'd', set_item = 's', set_items = 'u',
  empty_set = 0x8f, add_items = 0x90, frozenset = 0x91,
  put1 = 'q', put4 = 'r', memoize = 0x94, get1 = 'h', get4 = 'j',
  global = 'c', stack_global = 0x93, reduce = 'R', new_object = 0x81, new_object_ex = 0x92,
  old_object = 'o', old_instance = 'i', build = 'b', persistent_id = 'Q',
  extension1 = 0x82, extension2 = 0x83, extension4 = 0x84, next_buffer = 0x97,
  // The argument of these is a line of text.
  int_line = 'I', long_line = 'L', float_line = 'F', old_text_line = 'S', text_line = 'V',
  put_line = 'p', get_line = 'g', persistent_id_line = 'P',
  // clang-format on
};

}  // namespace tensorctl::pickle
