// Widens a range of elements to rows, and rounds those that were asked for.
#include "storage/computed/row_storage.h"

#include <algorithm>
#include <cmath>

#include "core/checked.h"
#include "numeric/kernels.h"
#include "numeric/numbers.h"

namespace tensorctl {
namespace {

void require_fit_in_f16(std::span<const float> exact, Bytes rounded) {
  // Adding the lowest bit of the exponent carries into the sign only where the exponent is all ones.
  constexpr std::uint64_t each_half = 0x0001'0001'0001'0001;
  const std::uint64_t carries =
      kernels().compare.or_of_sums(rounded.data(), rounded.size(), 0x7c00 * each_half, 0x0400 * each_half);
  if ((carries & 0x8000 * each_half) == 0) return;
  constexpr float first_overflowing = 65520;
  for (const float value : exact) {
    if (std::isfinite(value) && std::abs(value) >= first_overflowing)
      fail(ErrorCode::lossy, Remedy::cast, "the value {:g} would overflow f16", value);
  }
}

}  // namespace

std::span<float> floats_in(Scratch& scratch, std::size_t count) {
  return {reinterpret_cast<float*>(scratch.resize(count * sizeof(float)).data()), count};
}

RowStorage::RowStorage(std::vector<StoragePtr> sources, DType dtype, std::uint64_t rows, std::uint64_t columns)
    : UnitStorage(sources.front(), checked_mul(checked_mul(rows, columns), info(dtype).block_bytes),
                  info(dtype).block_bytes),
      sources_(std::move(sources)),
      dtype_(dtype),
      rows_(rows),
      columns_(columns) {
  if (columns > longest_computed_row)
    fail(ErrorCode::limit, "its rows have {} values, above the limit of {}", columns, longest_computed_row);
}

bool RowStorage::is_sequential() const {
  return std::any_of(sources_.begin(), sources_.end(), [](const StoragePtr& each) { return each->is_sequential(); });
}

void RowStorage::confirm_reads() const {
  for (const StoragePtr& each : sources_) each->confirm_reads();
}

void RowStorage::release_caches() const {
  for (const StoragePtr& each : sources_) each->release_caches();
}

void RowStorage::will_read(std::uint64_t offset, std::uint64_t byte_size) const {
  for (const StoragePtr& each : sources_) will_read_share(*each, offset, byte_size, size());
}

void RowStorage::read_units(std::uint64_t first_unit, MutableBytes into) const {
  const std::uint64_t first_row = first_unit / columns_;
  const std::uint64_t end_row = divide_rounding_up(first_unit + into.size() / unit_bytes(), columns_);
  std::uint64_t skipped = first_unit % columns_;
  compute(first_row, end_row - first_row, [&](std::span<const float> values) {
    values = values.subspan(std::exchange(skipped, 0));
    values = values.first(std::min<std::size_t>(values.size(), into.size() / unit_bytes()));
    const MutableBytes rounded = into.first(values.size() * unit_bytes());
    convert_floats(DType::f32, std::as_bytes(values).data(), dtype_, rounded.data(), values.size());
    if (dtype_ == DType::f16) require_fit_in_f16(values, rounded);
    into = into.subspan(rounded.size());
  });
}

}  // namespace tensorctl
