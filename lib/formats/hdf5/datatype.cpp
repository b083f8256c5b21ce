// Maps HDF5's classes to our dtypes, with the conventions of h5py for bools and complex numbers.
#include "formats/hdf5/datatype.h"

#include <array>
#include <bit>

namespace tensorctl::hdf5 {
namespace {

enum TypeClass : std::uint8_t {
  // clang-format off
  integer_class, float_class, time_class, string_class, bits_class, opaque_class, compound_class, reference_class,
  enum_class, variable_class, array_class, complex_class,
  // clang-format on
};

[[noreturn]] void fail_type(std::string_view what) {
  fail(ErrorCode::unsupported, "no tensor dtype matches its HDF5 {}", what);
}

/// What every type starts with.
struct TypeHead {
  std::uint8_t type_class;
  std::uint8_t version;
  std::uint64_t flags;
  std::uint64_t size;

  explicit TypeHead(Fields& fields)
      : type_class(fields.byte()), version(type_class >> 4), flags(fields.number(3)), size(fields.number(4)) {
    type_class &= 0xf;
  }
};

DType integer_dtype(std::uint64_t size, bool is_signed) {
  constexpr std::array signed_types = {DType::i8, DType::i16, DType::i32, DType::i64};
  constexpr std::array unsigned_types = {DType::u8, DType::u16, DType::u32, DType::u64};
  if (!std::has_single_bit(size) || size > 8) fail_type(text("integer of {} bytes", size));
  return (is_signed ? signed_types : unsigned_types).at(static_cast<std::size_t>(std::countr_zero(size)));
}

DType float_dtype(std::uint64_t size, Fields& fields) {
  struct Layout {
    DType dtype;
    std::uint64_t exponent_bits;
    std::uint64_t mantissa_bits;
  };
  constexpr auto layouts =
      std::to_array<Layout>({{DType::f32, 8, 23}, {DType::f64, 11, 52}, {DType::f16, 5, 10}, {DType::bf16, 8, 7}});
  const std::uint64_t exponent_at = fields.byte();
  const std::uint64_t exponent_bits = fields.byte();
  const std::uint64_t mantissa_at = fields.byte();
  const std::uint64_t mantissa_bits = fields.byte();
  const std::uint64_t bias = fields.number(4);
  for (const Layout& layout : layouts) {
    if (layout.exponent_bits == exponent_bits && layout.mantissa_bits == mantissa_bits && mantissa_at == 0 &&
        exponent_at == mantissa_bits && info(layout.dtype).block_bytes == size &&
        bias == (1U << (exponent_bits - 1)) - 1) {
      return layout.dtype;
    }
  }
  fail_type(text("float of {} bytes with {} bits of exponent", size, exponent_bits));
}

Datatype read_number(const TypeHead& head, Fields& fields) {
  enum NumberFlag : std::uint8_t { big_endian = 1, is_signed = 8, vax_order = 64 };
  if (head.type_class != integer_class && head.type_class != float_class && head.type_class != bits_class)
    fail_type("compound or enumerated type");
  const std::uint64_t bit_offset = fields.number(2);
  const bool is_float = head.type_class == float_class;
  if (fields.number(2) != 8 * head.size || bit_offset != 0 || (is_float && (head.flags & vax_order) != 0))
    fail_type("number with unused or reordered bits");
  const DType dtype = is_float
                          ? float_dtype(head.size, fields)
                          : integer_dtype(head.size, head.type_class == integer_class && (head.flags & is_signed) != 0);
  return {Datatype::Kind::number, dtype, head.size, (head.flags & big_endian) != 0};
}

Datatype read_inner_number(Fields& fields) {
  const TypeHead head(fields);
  return read_number(head, fields);
}

/// Before version 3, names are padded to 8 bytes.
std::string_view read_member_name(const TypeHead& head, Fields& fields) {
  const std::string_view name = fields.name();
  fields.skip(head.version < 3 ? gap_to_multiple(name.size() + 1, 8) : 0);
  return name;
}

std::uint64_t member_count(const TypeHead& head) { return head.flags & 0xffff; }

Datatype read_enum(const TypeHead& head, Fields& fields) {
  Datatype type = read_inner_number(fields);
  if (member_count(head) == 2 && type.element_bytes == 1 && read_member_name(head, fields) == "FALSE" &&
      read_member_name(head, fields) == "TRUE" && fields.number(2) == 0x0100) {
    type.dtype = DType::boolean;
  }
  return type;
}

Datatype complex_of(const TypeHead& head, Datatype part) {
  if ((part.dtype != DType::f32 && part.dtype != DType::f64) || head.size != 2 * part.element_bytes)
    fail_type("compound type");
  return {Datatype::Kind::number, part.dtype == DType::f32 ? DType::c64 : DType::c128, head.size, part.is_big_endian};
}

Datatype read_compound(const TypeHead& head, Fields& fields) {
  constexpr std::uint64_t old_array_bytes = 28;
  const auto read_member = [&](std::string_view name, std::uint64_t offset) {
    if (member_count(head) != 2 || read_member_name(head, fields) != name ||
        fields.number(head.version < 3 ? 4 : width_for(head.size)) != offset) {
      fail_type("compound type");
    }
    return read_inner_number(fields.skip(head.version == 1 ? old_array_bytes : 0));
  };
  const Datatype real = read_member("r", 0);
  const Datatype imaginary = read_member("i", real.element_bytes);
  if (real.dtype != imaginary.dtype || real.is_big_endian != imaginary.is_big_endian) fail_type("compound type");
  return complex_of(head, real);
}

}  // namespace

Datatype read_datatype(std::string_view message) {
  constexpr std::uint64_t heap_reference_bytes = 16;
  Fields fields(message);
  const TypeHead head(fields);
  if (head.size == 0) fail_damaged("datatype");
  switch (head.type_class) {
    case integer_class:
    case float_class:
    case bits_class: return read_number(head, fields);
    case string_class: return {Datatype::Kind::fixed_string, DType::string, head.size};
    case opaque_class: return {Datatype::Kind::opaque, DType::u8, head.size};
    case compound_class: return read_compound(head, fields);
    case enum_class: return read_enum(head, fields);
    case complex_class:
      // Bit 0 says that both parts have one type. The others would make it polar.
      if (head.flags != 1) fail_type("complex type");
      return complex_of(head, read_inner_number(fields));
    case variable_class:
      if ((head.flags & 0xf) != 1 || head.size != heap_reference_bytes) fail_type("variable-length type");
      return {Datatype::Kind::variable_string, DType::string, head.size};
    case reference_class: fail_type("reference type");
    case array_class: fail_type("array type");
    default: fail_type(text("type of class {}", head.type_class));
  }
}

Dataspace read_dataspace(std::string_view message, const Limits& limits) {
  constexpr std::uint8_t null_kind = 2;
  Fields fields(message);
  const std::uint8_t version = fields.byte();
  const std::uint8_t rank = fields.byte();
  const bool has_largest = (fields.byte() & 1) != 0;
  check_limit(rank, limits.max_rank, "the rank", "max_rank");
  Dataspace space{.is_null = fields.byte() == null_kind && version != 1};
  fields.skip(version == 1 ? 4 : 0);
  while (space.shape.size() < rank) space.shape.push_back(static_cast<std::int64_t>(fields.number(8)));
  static_cast<void>(element_count(space.shape));
  space.largest = space.shape;
  for (std::size_t axis = 0; has_largest && axis < rank; ++axis) {
    space.largest[axis] = static_cast<std::int64_t>(fields.number(8));
    if (space.largest[axis] >= 0 && space.largest[axis] < space.shape[axis]) fail_damaged("dataspace");
  }
  return space;
}

std::vector<std::string> read_string_elements(std::string_view bytes, const Datatype& type, GlobalHeaps& heaps) {
  std::vector<std::string> elements;
  for (Fields all(bytes); !all.rest().empty();) {
    const std::string_view element = all.take(type.element_bytes);
    elements.push_back(type.kind == Datatype::Kind::variable_string
                           ? heaps.read(Fields(element))
                           : std::string(element.substr(0, element.find_last_not_of('\0') + 1)));
  }
  return elements;
}

}  // namespace tensorctl::hdf5
