// Narrows, adds and widens the parts of a 16-bit buffer.
#include "tensorctl/split16.h"

#include <algorithm>

#include "core/checked.h"
#include "numeric/kernels.h"
#include "numeric/numbers.h"
#include "pipeline/scan.h"
#include "tensorctl/content.h"

namespace tensorctl {
namespace {

const SixteenBitKernels& kernels_for(Encoding16 encoding) {
  return kernels().sixteen_bits.at(static_cast<std::size_t>(encoding));
}

void require_range(std::uint64_t offset, std::uint64_t count, std::uint64_t size, std::string_view what) {
  if (fits_within(offset, count, size)) return;
  fail(ErrorCode::invalid_argument, "{} from position {} are outside {} of {}", count_text(count, "value"), offset,
       what, size);
}

void narrow_values(Encoding16 encoding, DType dtype, const std::byte* from, std::byte* to, std::size_t count) {
  if (dtype == DType::f32) return kernels_for(encoding).narrow(from, to, count);
  if (encoding != Encoding16::bigdl)
    return convert_floats(dtype, from, encoding == Encoding16::f16 ? DType::f16 : DType::bf16, to, count);
  std::array<std::byte, 4 * elements_per_step> floats;
  for (std::size_t done = 0; done < count; done += elements_per_step) {
    const std::size_t step = std::min(elements_per_step, count - done);
    convert_floats(dtype, from + 8 * done, DType::f32, floats.data(), step);
    kernels_for(encoding).narrow(floats.data(), to + 2 * done, step);
  }
}

}  // namespace

/// Calls `visit` with the bytes of each split that the range touches, and with how many values came before them.
template <class Visit>
void Split16Tensor::for_each_part(std::uint64_t offset, std::uint64_t count, const Visit& visit) const {
  require_range(offset, count, size_, "the split tensor");
  if (count == 0) return;
  const std::uint64_t shorter = size_ / splits_.size();
  const std::uint64_t longer_splits = size_ % splits_.size();
  std::size_t split =
      offset < longer_splits * (shorter + 1) ? offset / (shorter + 1) : (offset - longer_splits) / shorter;
  for (std::uint64_t done = 0; done < count; ++split) {
    const MutableBytes rest = splits_[split].subspan(2 * (offset + done - split_offset(split)));
    const MutableBytes part = rest.first(std::min<std::uint64_t>(rest.size(), 2 * (count - done)));
    visit(part, done);
    done += part.size() / 2;
  }
}

Split16Tensor::Split16Tensor(std::uint64_t size, std::size_t splits, Encoding16 encoding)
    : size_(size), encoding_(encoding), splits_(splits) {
  if (splits == 0) fail(ErrorCode::invalid_argument, "a split tensor needs at least one split");
  if (size > max_size / 2) fail(ErrorCode::invalid_argument, "no tensor has {} values", size);
  owned_.reserve(splits);
  for (std::size_t split = 0; split < splits; ++split)
    splits_[split] = owned_.emplace_back(2 * (split_offset(split + 1) - split_offset(split)));
}

Split16Tensor::Split16Tensor(const Tensor& tensor, std::size_t splits, Encoding16 encoding)
    : Split16Tensor(tensor.element_count(), splits, encoding) {
  if (tensor.dtype != DType::f64) require_dtype(tensor, DType::f32);
  const std::size_t width = info(tensor.dtype).block_bytes;
  const ScanItem item{tensor.name, {content_of(tensor)}};
  scan({&item, 1}, {.threads = 1}, [&](const Piece& piece) {
    for_each_part(piece.index * chunk_bytes / width, piece.first.size() / width,
                  [&](MutableBytes part, std::uint64_t done) {
                    narrow_values(encoding_, tensor.dtype, &piece.first[done * width], part.data(), part.size() / 2);
                  });
  });
}

Split16Tensor::Split16Tensor(std::vector<MutableBytes> splits, Encoding16 encoding)
    : encoding_(encoding), splits_(std::move(splits)) {
  if (splits_.empty()) fail(ErrorCode::invalid_argument, "a split tensor needs at least one split");
  for (const MutableBytes split : splits_) size_ += split.size() / 2;
  for (std::size_t split = 0; split < splits_.size(); ++split) {
    const std::uint64_t expected = 2 * (split_offset(split + 1) - split_offset(split));
    if (splits_[split].size() == expected) continue;
    fail(ErrorCode::invalid_argument, "split {} has {} bytes, but needs {} for its share of {} values", split,
         splits_[split].size(), expected, size_);
  }
}

std::uint64_t Split16Tensor::split_offset(std::size_t split) const {
  if (split > splits_.size()) fail(ErrorCode::invalid_argument, "there is no split {} among {}", split, splits_.size());
  return split * (size_ / splits_.size()) + std::min<std::uint64_t>(split, size_ % splits_.size());
}

CopyRange Split16Tensor::whole(std::uint64_t count) const {
  if (count != size_)
    fail(ErrorCode::invalid_argument, "the split tensor has {} values, and the other side {}", size_, count);
  return {.count = count};
}

void Split16Tensor::compress(std::span<const float> source, CopyRange range) {
  require_range(range.source_offset, range.count, source.size(), "the source");
  for_each_part(range.target_offset, range.count, [&](MutableBytes part, std::uint64_t done) {
    narrow_values(encoding_, DType::f32, std::as_bytes(source.subspan(range.source_offset + done)).data(), part.data(),
                  part.size() / 2);
  });
}

void Split16Tensor::compress(std::span<const double> source, CopyRange range) {
  require_range(range.source_offset, range.count, source.size(), "the source");
  for_each_part(range.target_offset, range.count, [&](MutableBytes part, std::uint64_t done) {
    narrow_values(encoding_, DType::f64, std::as_bytes(source.subspan(range.source_offset + done)).data(), part.data(),
                  part.size() / 2);
  });
}

void Split16Tensor::decompress(std::span<float> target, CopyRange range) const {
  require_range(range.target_offset, range.count, target.size(), "the target");
  for_each_part(range.source_offset, range.count, [&](Bytes part, std::uint64_t done) {
    kernels_for(encoding_).widen(part.data(), std::as_writable_bytes(target.subspan(range.target_offset + done)).data(),
                                 part.size() / 2);
  });
}

void Split16Tensor::decompress(std::span<double> target, CopyRange range) const {
  require_range(range.target_offset, range.count, target.size(), "the target");
  require_range(range.source_offset, range.count, size_, "the split tensor");
  std::array<float, elements_per_step> floats;
  for (std::uint64_t done = 0; done < range.count; done += floats.size()) {
    const std::uint64_t step = std::min<std::uint64_t>(floats.size(), range.count - done);
    decompress(floats, {range.source_offset + done, 0, step});
    std::copy_n(floats.data(), step, &target[range.target_offset + done]);
  }
}

SplitBytes Split16Tensor::bytes(std::uint64_t offset, std::uint64_t count) const {
  Bytes in_place;
  std::vector<std::byte> copy;
  for_each_part(offset, count, [&](Bytes part, std::uint64_t /*done*/) {
    if (part.size() == 2 * count) {
      in_place = part;
    } else {
      copy.reserve(2 * count);
      copy.insert(copy.end(), part.begin(), part.end());
    }
  });
  return copy.empty() ? SplitBytes(in_place) : SplitBytes(std::move(copy));
}

void Split16Tensor::parallel_add_at(Bytes addends, std::uint64_t offset, unsigned threads) {
  if (addends.size() % 2 != 0)
    fail(ErrorCode::invalid_argument, "{} bytes are no whole number of 16-bit values", addends.size());
  require_range(offset, addends.size() / 2, size_, "the split tensor");
  const auto add_from = [&](std::uint64_t byte_offset, Bytes some) {
    for_each_part(offset + byte_offset / 2, some.size() / 2, [&](MutableBytes part, std::uint64_t done) {
      kernels_for(encoding_).add(&some[2 * done], part.data(), part.size() / 2);
    });
    return true;
  };
  if (threads == 1 || addends.size() <= chunk_bytes) {
    add_from(0, addends);
    return;
  }
  const ScanItem item{"", {borrow_storage(addends)}};
  scan(
      {&item, 1}, {.threads = threads},
      [&](const Piece& piece) { return add_from(piece.index * chunk_bytes, piece.first); },
      [](const Piece& /*piece*/, bool /*done*/) {});
}

}  // namespace tensorctl
