// Reads the elements of a slice with as few bytes as it can.
#include "tensorctl/excerpt.h"

#include <algorithm>
#include <array>

#include "core/buffer.h"
#include "core/checked.h"
#include "numeric/numbers.h"
#include "numeric/real_parts.h"
#include "ops/inspect/slices.h"
#include "pipeline/scan.h"
#include "storage/views.h"
#include "tensorctl/content.h"

namespace tensorctl {
namespace {

constexpr std::uint64_t most_values_unsummarised = 1000;
constexpr std::int64_t edge_items = 3;
constexpr std::uint64_t most_excerpt_values = std::uint64_t{1} << 22;
/// Reading across a gap this small costs less than another read.
constexpr std::uint64_t widest_gap_bytes = 16 << 10;
/// Up to this size, reading the rest of a record to check its checksum takes no time that anyone would notice.
constexpr std::uint64_t largest_confirmed_bytes = 4 * chunk_bytes;

struct Pick {
  /// Among the elements of the source, and among those of the excerpt.
  std::uint64_t element;
  std::size_t position;
};

/// The elements of a tensor where they lie, so that a strided view is never gathered.
struct ElementSource {
  StoragePtr bytes;
  std::int64_t origin;
  Shape strides;
};

ElementSource element_source(const Tensor& tensor) {
  if (tensor.is_contiguous() || tensor.sparse) return {content_of(tensor), 0, row_major_strides(tensor.shape)};
  const ByteRange range = tensor.viewed_range();
  return {sign_flipped(slice_storage(tensor.storage, range.begin, range.size()), tensor.dtype, tensor.conjugate,
                       tensor.negate),
          static_cast<std::int64_t>((tensor.byte_offset - range.begin) / info(tensor.dtype).block_bytes),
          tensor.strides};
}

/// In the order of the source, so that one which can only be read forwards is read once.
std::vector<Pick> pick_elements(const ElementSource& source, std::span<const AxisSlice> axes, const Shape& taken) {
  std::vector<Pick> picks(element_count(taken));
  for (std::size_t position = 0; position < picks.size(); ++position) {
    std::int64_t element = source.origin;
    auto rest = static_cast<std::int64_t>(position);
    for (std::size_t axis = axes.size(); axis-- > 0; rest /= taken[axis]) {
      std::int64_t index = rest % taken[axis];
      if (index >= edge_items) index += axes[axis].count - taken[axis];
      element += (axes[axis].start + index * axes[axis].step) * source.strides[axis];
    }
    picks[position] = {static_cast<std::uint64_t>(element), position};
  }
  std::sort(picks.begin(), picks.end(), [](Pick left, Pick right) { return left.element < right.element; });
  return picks;
}

Value element_value(const DTypeInfo& type, const std::byte* block, std::size_t index) {
  if (is_integer(type.dtype)) {
    const WideInteger number = integer_at(type, block, index);
    if (type.kind == DTypeKind::boolean) return number != 0;
    return number < 0 ? Value(static_cast<std::int64_t>(number)) : Value(static_cast<std::uint64_t>(number));
  }
  std::array<double, elements_per_step> numbers;
  decode_f64(real_part_of(type.dtype), block,
             std::span(numbers).first(type.block_elements * real_parts_in(type.dtype)));
  return type.kind == DTypeKind::complex ? Value(Tuple{{numbers[0], numbers[1]}}) : Value(numbers[index]);
}

void read_picks(const Storage& source, const DTypeInfo& type, std::span<const Pick> picks, std::vector<Value>& values) {
  const auto offset_of = [&](Pick pick) { return pick.element / type.block_elements * type.block_bytes; };
  Scratch scratch;
  while (!picks.empty()) {
    const std::uint64_t begin = offset_of(picks.front());
    std::size_t count = 1;
    while (count < picks.size() && offset_of(picks[count]) - offset_of(picks[count - 1]) <= widest_gap_bytes &&
           offset_of(picks[count]) - begin < chunk_bytes) {
      ++count;
    }
    const Bytes run = scratch.fetch(source, begin, offset_of(picks[count - 1]) + type.block_bytes - begin);
    for (const Pick pick : picks.first(count))
      values[pick.position] = element_value(type, &run[offset_of(pick) - begin], pick.element % type.block_elements);
    picks = picks.subspan(count);
  }
}

Excerpt take_excerpt(const Tensor& tensor, const ExcerptOptions& options) {
  if (tensor.dtype != DType::string && !decodes_to_f64(real_part_of(tensor.dtype)))
    fail(ErrorCode::unsupported, "{} values cannot be decoded", to_string(tensor.dtype));
  const std::vector<AxisSlice> axes = parse_slices(options.slice, tensor.shape);
  Excerpt excerpt{.dtype = tensor.dtype};
  for (const AxisSlice& axis : axes) {
    if (!axis.is_index) excerpt.shape.push_back(axis.count);
  }
  const bool summarises = options.summarise && element_count(excerpt.shape) > most_values_unsummarised;
  Shape taken;
  for (const AxisSlice& axis : axes) {
    taken.push_back(summarises ? std::min(axis.count, 2 * edge_items) : axis.count);
    if (!axis.is_index) excerpt.taken.push_back(taken.back());
  }
  if (element_count(taken) > most_excerpt_values) {
    fail(ErrorCode::limit, "{} values are too many to show; take a slice of at most {}", element_count(taken),
         most_excerpt_values);
  }
  if (element_count(taken) == 0) return excerpt;

  const ElementSource source = element_source(tensor);
  const std::vector<Pick> picks = pick_elements(source, axes, taken);
  excerpt.values.resize(picks.size());
  if (tensor.dtype == DType::string) {
    const std::vector<std::string> strings = read_strings(tensor);
    for (const Pick pick : picks) excerpt.values[pick.position] = strings[pick.element];
    return excerpt;
  }
  read_picks(*source.bytes, info(tensor.dtype), picks, excerpt.values);
  if (!tensor.storage || tensor.storage->size() <= largest_confirmed_bytes) source.bytes->confirm_reads();
  source.bytes->release_caches();
  return excerpt;
}

}  // namespace

Excerpt read_excerpt(const Tensor& tensor, const ExcerptOptions& options) {
  return in_tensor(tensor.name, [&] {
    validate(tensor, no_limits);
    return take_excerpt(tensor, options);
  });
}

}  // namespace tensorctl
