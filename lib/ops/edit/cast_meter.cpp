// Each read leaves the error of its range. At the end the ranges are laid end to end, and only the gaps are read.
#include "ops/edit/cast_meter.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

#include "core/fail.h"
#include "core/storages.h"
#include "storage/views.h"

namespace tensorctl {

/// The values of one view.
struct CastMeter::Job {
  struct Measured {
    std::uint64_t end = 0;
    RoundingError error{};
  };

  std::string name;
  Tensor view;
  std::atomic<bool> has_overflowed = false;
  std::atomic<bool> is_complete = false;
  std::mutex mutex{};
  /// By where they start among the view's bytes. They may overlap.
  std::map<std::uint64_t, Measured> measured{};
};

class CastMeter::Watched final : public DerivedStorage {
 public:
  Watched(const StoragePtr& storage, DType target, RoundingMode mode)
      : DerivedStorage(storage, storage->size()), target_(target), mode_(mode) {}

  /// A view that overlaps an earlier one is left out, and so is measured on its own.
  void watch(const std::shared_ptr<Job>& job) {
    const ByteRange range = job->view.viewed_range();
    const auto next = job_ending_at_.upper_bound(range.begin);
    if (next == job_ending_at_.end() || next->second->view.byte_offset >= range.end)
      job_ending_at_.emplace(range.end, job);
  }

 private:
  void do_read(std::uint64_t offset, MutableBytes into) const override {
    source().read(offset, into);
    measure(offset, into);
  }

  [[nodiscard]] const std::byte* do_map(std::uint64_t offset, std::uint64_t byte_size) const override {
    const std::optional<Bytes> mapped = source().find_mapped(offset, byte_size);
    if (!mapped) return nullptr;
    measure(offset, *mapped);
    return mapped->data();
  }

  void measure(std::uint64_t offset, Bytes bytes) const {
    const std::uint64_t read_end = offset + bytes.size();
    for (auto next = job_ending_at_.upper_bound(offset); next != job_ending_at_.end(); ++next) {
      Job& job = *next->second;
      const std::uint64_t start = job.view.byte_offset;
      if (start >= read_end) return;
      const ByteRange shared{std::max(offset, start), std::min(read_end, next->first)};
      const std::uint64_t block_bytes = info(job.view.dtype).block_bytes;
      if (job.is_complete || (shared.begin - start) % block_bytes != 0 || shared.size() % block_bytes != 0) continue;
      const RoundingError error =
          measure_rounding(bytes.subspan(shared.begin - offset, shared.size()), job.view.dtype, target_, mode_);
      if (error.overflowed != 0) {
        job.has_overflowed = true;
        fail(ErrorCode::lossy, "a value would overflow {}", to_string(target_));
      }
      const std::lock_guard lock(job.mutex);
      Job::Measured& known = job.measured[shared.begin - start];
      if (known.end < shared.end - start) known = {shared.end - start, error};
    }
  }

  DType target_;
  RoundingMode mode_;
  std::map<std::uint64_t, std::shared_ptr<Job>> job_ending_at_;
};

void CastMeter::add(const std::string& name, const Tensor& view) {
  if (!view.storage || view.element_count() == 0) return;
  const std::shared_ptr<Job>& job = jobs_.emplace_back(new Job{name, view});
  if (!view.is_contiguous()) return;
  std::shared_ptr<Watched>& watched = watched_[view.storage.get()];
  if (!watched) watched = std::make_shared<Watched>(view.storage, target_, mode_);
  watched->watch(job);
}

StoragePtr CastMeter::watched(const StoragePtr& storage) const {
  const auto found = watched_.find(storage.get());
  return found == watched_.end() ? storage : found->second;
}

std::vector<RoundingError> CastMeter::complete(std::span<const std::shared_ptr<Job>> jobs) const {
  std::vector<RoundingError> errors(jobs.size());
  std::vector<RoundingJob> gaps;
  std::vector<std::size_t> job_of_gap;
  for (std::size_t index = 0; index < jobs.size(); ++index) {
    Job& job = *jobs[index];
    job.is_complete = true;
    std::uint64_t position = 0;
    const auto read_up_to = [&](std::uint64_t end) {
      if (end == position) return;
      gaps.push_back({job.name, slice_storage(gathered(job.view), position, end - position), job.view.dtype});
      job_of_gap.push_back(index);
    };
    for (const auto& [start, measured] : job.measured) {
      if (start < position) continue;
      read_up_to(start);
      errors[index].add(measured.error);
      position = measured.end;
    }
    read_up_to(job.view.byte_size());
  }
  const std::vector<RoundingError> of_gaps = measure_rounding(gaps, target_, threads_, mode_);
  for (std::size_t gap = 0; gap < gaps.size(); ++gap) errors[job_of_gap[gap]].add(of_gaps[gap]);

  for (std::size_t index = 0; index < jobs.size(); ++index) {
    if (errors[index].overflowed == 0) continue;
    in_tensor(jobs[index]->name, [&] {
      fail(ErrorCode::lossy, Remedy::keep_precision, "{} would overflow {}, such as {:g}",
           count_text(errors[index].overflowed, "value"), to_string(target_), errors[index].first_overflowed);
    });
  }
  return errors;
}

void CastMeter::explain_overflow() {
  const auto first =
      std::find_if(jobs_.begin(), jobs_.end(), [](const auto& job) { return job->has_overflowed.load(); });
  if (first != jobs_.end()) static_cast<void>(complete({&*first, 1}));
}

void CastMeter::finish(RoundingTotal& total, const std::string& prefix) {
  const std::vector<RoundingError> errors = complete(jobs_);
  for (std::size_t index = 0; index < jobs_.size(); ++index) total.add(prefix + jobs_[index]->name, 0, errors[index]);
}

}  // namespace tensorctl
