// Sums in f64, and rounds once.
#include "storage/weighted_mean.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/buffer.h"
#include "core/checked.h"
#include "numeric/numbers.h"
#include "storage/unit_storage.h"

namespace tensorctl {
namespace {

constexpr std::size_t shortest_run = 16 * elements_per_step;

class MeanStorage final : public UnitStorage {
 public:
  MeanStorage(const std::vector<MeanTerm>& terms, const DTypeInfo& type, std::uint64_t count)
      : UnitStorage(terms.front().values, checked_mul(count, type.block_bytes), type.block_bytes),
        terms_(terms),
        dtype_(type.dtype) {
    for (const MeanTerm& term : terms_) {
      total_weight_ += term.weight;
      largest_weight_ = std::max(largest_weight_, std::abs(term.weight));
      may_overflow_ = may_overflow_ || term.weight < 0 || term.dtype != dtype_;
      sum_may_overflow_ = sum_may_overflow_ || term.dtype == DType::f64 || std::abs(term.weight) > 0x1p800;
    }
  }

  [[nodiscard]] Encoding encoding() const override { return {}; }

  [[nodiscard]] bool is_sequential() const override {
    return std::any_of(terms_.begin(), terms_.end(), [](const MeanTerm& term) { return term.values->is_sequential(); });
  }

  void confirm_reads() const override {
    for (const MeanTerm& term : terms_) term.values->confirm_reads();
  }

  void release_caches() const override {
    for (const MeanTerm& term : terms_) term.values->release_caches();
  }

  void will_read(std::uint64_t offset, std::uint64_t byte_size) const override {
    for (const MeanTerm& term : terms_) will_read_share(*term.values, offset, byte_size, size());
  }

 private:
  void read_units(std::uint64_t first_unit, MutableBytes into) const override {
    const std::size_t count = into.size() / unit_bytes();
    std::vector<Scratch> scratch(terms_.size());
    // With many terms, each is read in shorter runs, so that memory does not grow with their number.
    const std::size_t run = std::max(shortest_run, 4 * count / terms_.size());
    std::vector<const std::byte*> inputs(terms_.size());
    for (std::size_t start = 0; start < count; start += run) {
      const std::size_t length = std::min(run, count - start);
      for (std::size_t term = 0; term < terms_.size(); ++term) {
        const std::size_t width = info(terms_[term].dtype).block_bytes;
        inputs[term] = scratch[term].fetch(*terms_[term].values, (first_unit + start) * width, length * width).data();
      }
      for (std::size_t done = 0; done < length; done += elements_per_step)
        write_step(inputs, done, std::min(elements_per_step, length - done), &into[(start + done) * unit_bytes()]);
    }
  }

  void write_step(std::span<const std::byte* const> inputs, std::size_t first, std::size_t count, std::byte* to) const {
    std::array<double, elements_per_step> sums;
    std::array<double, elements_per_step> values;
    // Adding to minus zero changes no value, not even a zero's sign.
    std::fill_n(sums.begin(), count, -0.0);
    for (std::size_t term = 0; term < terms_.size(); ++term) {
      const DType dtype = terms_[term].dtype;
      const double weight = terms_[term].weight;
      decode_f64(dtype, inputs[term] + bytes_of_elements(dtype, first), std::span(values).first(count));
      for (std::size_t index = 0; index < count; ++index) sums[index] += weight * values[index];
    }
    for (std::size_t index = 0; index < count; ++index) sums[index] /= total_weight_;
    for (std::size_t index = 0; sum_may_overflow_ && index < count; ++index) {
      if (!std::isfinite(sums[index])) sums[index] = mean_of_huge_values(inputs, first + index);
    }
    convert_floats(DType::f64, std::as_bytes(std::span(sums)).data(), dtype_, to, count);
    if (!may_overflow_) return;
    decode_f64(dtype_, to, std::span(values).first(count));
    for (std::size_t index = 0; index < count; ++index) {
      if (std::isfinite(sums[index]) && !std::isfinite(values[index]))
        fail(ErrorCode::lossy, "the mean {:g} would overflow {}", sums[index], to_string(dtype_));
    }
  }

  /// Sums one element again with everything scaled down, since a sum can overflow where the mean does not.
  [[nodiscard]] double mean_of_huge_values(std::span<const std::byte* const> inputs, std::size_t element) const {
    constexpr int headroom_bits = 64;
    const int weight_bits = std::ilogb(largest_weight_);
    double sum = 0;
    for (std::size_t term = 0; term < terms_.size(); ++term) {
      double value = 0;
      decode_f64(terms_[term].dtype, inputs[term] + bytes_of_elements(terms_[term].dtype, element), {&value, 1});
      sum += std::ldexp(terms_[term].weight, -weight_bits) * std::ldexp(value, -headroom_bits);
    }
    const double mean = std::ldexp(sum / std::ldexp(total_weight_, -weight_bits), headroom_bits);
    if (std::isfinite(sum) && !std::isfinite(mean)) fail(ErrorCode::lossy, "the mean would overflow f64");
    return mean;
  }

  std::vector<MeanTerm> terms_;
  DType dtype_;
  double total_weight_ = 0;
  double largest_weight_ = 0;
  bool may_overflow_ = false;
  bool sum_may_overflow_ = false;
};

}  // namespace

StoragePtr weighted_mean(const std::vector<MeanTerm>& terms, DType dtype, std::uint64_t count) {
  return std::make_shared<MeanStorage>(terms, info(dtype), count);
}

}  // namespace tensorctl
