// A job takes one piece through all versions, so that only two copies of it are in memory, and still in the cache.
#include "ops/measure/diff_series.h"

#include <algorithm>
#include <array>

#include "core/buffer.h"
#include "numeric/numbers.h"
#include "pipeline/pipeline.h"
#include "tensorctl/content.h"
#include "tensorctl/progress.h"

namespace tensorctl {
namespace {

class SeriesComparer {
 public:
  explicit SeriesComparer(std::span<const TensorSeries> all) : all_(all) {
    for (const TensorSeries& versions : all) {
      std::vector<StoragePtr>& contents = contents_.emplace_back();
      for (const Tensor* version : versions) contents.push_back(content_of(*version));
      results_.emplace_back(versions.size() - 1);
      progress_.total_bytes += versions.size() * contents.front()->size();
    }
  }

  std::vector<std::vector<Difference>> run(unsigned threads) && {
    const ProgressObserver silence(nullptr);
    std::vector<Job> jobs(pipeline_slots(threads));
    run_pipeline(threads, {.start = [&](std::size_t slot) { return start(jobs[slot]); },
                           .work = [&](std::size_t slot) { work(jobs[slot]); },
                           .finish = [&](std::size_t slot) { finish(jobs[slot]); }});
    for (const std::vector<StoragePtr>& contents : contents_) {
      for (const StoragePtr& content : contents) content->confirm_reads();
    }
    return std::move(results_);
  }

 private:
  struct Span {
    std::size_t series = 0;
    std::uint64_t first_element = 0;
    std::uint64_t elements = 0;
    std::uint64_t offset = 0;
    std::uint64_t byte_size = 0;
  };
  struct Job {
    Span span;
    std::vector<Difference> differences;
  };

  /// Moves `span` on to the next piece. False after the last.
  bool advance(Span& span) const {
    span.first_element += span.elements;
    span.elements = 0;
    while (span.series < all_.size() && span.first_element == all_[span.series].front()->element_count())
      span = {.series = span.series + 1};
    if (span.series == all_.size()) return false;
    const Tensor& tensor = *all_[span.series].front();
    span.elements =
        std::min<std::uint64_t>(elements_per_piece(tensor.dtype), tensor.element_count() - span.first_element);
    span.offset = bytes_of_elements(tensor.dtype, span.first_element);
    span.byte_size = bytes_of_elements(tensor.dtype, span.elements);
    return true;
  }

  [[nodiscard]] std::uint64_t bytes_in_all(const Span& span) const { return span.byte_size * all_[span.series].size(); }

  bool start(Job& job) {
    // As far ahead, and in steps as large, as a scan tells a store that is far away.
    constexpr std::uint64_t ahead_bytes = 128 << 20;
    if (announced_bytes_ <= started_bytes_ + ahead_bytes / 2) {
      while (announced_bytes_ < started_bytes_ + ahead_bytes && advance(announced_)) {
        for (const StoragePtr& content : contents_[announced_.series])
          content->will_read(announced_.offset, announced_.byte_size);
        announced_bytes_ += bytes_in_all(announced_);
      }
    }
    if (!advance(started_)) return false;
    started_bytes_ += bytes_in_all(started_);
    job.span = started_;
    return true;
  }

  void work(Job& job) const {
    const Span& span = job.span;
    const DType dtype = all_[span.series].front()->dtype;
    std::array<Scratch, 2> buffers;
    Bytes before;
    job.differences.clear();
    for (std::size_t version = 0; version < contents_[span.series].size(); ++version) {
      const Bytes now = buffers[version % 2].fetch(*contents_[span.series][version], span.offset, span.byte_size);
      if (version != 0) job.differences.push_back(compare_elements({dtype, before}, {dtype, now}, span.elements, {}));
      before = now;
    }
  }

  void finish(const Job& job) {
    const Span& span = job.span;
    for (std::size_t pair = 0; pair < job.differences.size(); ++pair)
      results_[span.series][pair].append(job.differences[pair], span.first_element);
    if (span.offset + span.byte_size == contents_[span.series].front()->size()) {
      for (const StoragePtr& content : contents_[span.series]) content->release_caches();
    }
    progress_.done_bytes += bytes_in_all(span);
    if (observe_ != nullptr) (*observe_)(progress_);
  }

  std::span<const TensorSeries> all_;
  std::vector<std::vector<StoragePtr>> contents_;
  std::vector<std::vector<Difference>> results_;
  Span announced_;
  Span started_;
  std::uint64_t announced_bytes_ = 0;
  std::uint64_t started_bytes_ = 0;
  const ProgressObserver::Callback* observe_ = ProgressObserver::current();
  Progress progress_;
};

}  // namespace

bool can_compare_in_series(const TensorSeries& versions) {
  return std::all_of(versions.begin(), versions.end(), [&](const Tensor* version) {
    return version != nullptr && version->dtype == versions.front()->dtype &&
           version->shape == versions.front()->shape && are_comparable(version->dtype, version->dtype) &&
           version->storage && version->is_contiguous() && !version->storage->is_sequential();
  });
}

std::vector<std::vector<Difference>> compare_series(std::span<const TensorSeries> all, unsigned threads) {
  return SeriesComparer(all).run(thread_count(threads));
}

}  // namespace tensorctl
