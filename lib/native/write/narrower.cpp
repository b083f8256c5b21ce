// Measures each storage, and leaves alone those that rounding would ruin.
#include "native/write/narrower.h"

#include <algorithm>

#include "core/fail.h"
#include "storage/views.h"

namespace tensorctl::native {
namespace {

bool is_wider_float(const Tensor& tensor) { return tensor.dtype == DType::f32 || tensor.dtype == DType::f64; }

}  // namespace

Narrower::Narrower(const SaveOptions& options)
    : target_(options.store_as),
      mode_(options.rounding),
      keep_precision_(options.keep_precision),
      threads_(options.threads) {
  if (target_ && target_ != DType::f16 && target_ != DType::bf16) {
    fail(ErrorCode::invalid_argument, "floats can be stored as f16 or bf16, not as {}", to_string(*target_));
  }
}

std::vector<std::optional<Narrowing>> Narrower::narrow(StoragePlan& plan) {
  std::vector<std::optional<Narrowing>> done(plan.storages.size());
  if (!target_) return done;
  for (const Tensor& tensor : plan.tensors) quantization_.notice(tensor);
  roles_ = roles_of(plan.tensors);

  std::vector<RoundingJob> jobs;
  std::vector<std::size_t> positions;
  for (std::size_t position = 0; position < plan.storages.size(); ++position) {
    const PlannedStorage& storage = plan.storages[position];
    const auto any_user = [&](const auto& test) {
      return std::any_of(storage.users.begin(), storage.users.end(),
                         [&](std::size_t user) { return test(plan.tensors[user]); });
    };
    if (!any_user(is_wider_float) ||
        any_user([&](const Tensor& tensor) { return matches_any_glob(keep_precision_, tensor.name); })) {
      continue;
    }
    if (const std::string reason = objection(storage, plan); !reason.empty()) {
      keep(storage, plan, reason);
      continue;
    }
    const Tensor& first = plan.tensors[storage.users.front()];
    jobs.push_back({first.name, storage.bytes, first.dtype});
    positions.push_back(position);
  }

  const std::vector<RoundingError> errors = measure_rounding(jobs, *target_, threads_, mode_);
  for (std::size_t index = 0; index < jobs.size(); ++index) {
    PlannedStorage& storage = plan.storages[positions[index]];
    if (const std::string reason = objection(errors[index]); !reason.empty()) {
      keep(storage, plan, reason);
      continue;
    }
    const DType dtype = jobs[index].dtype;
    storage.bytes = converted(storage.bytes, dtype, *target_, storage.bytes->size() / info(dtype).block_bytes, mode_);
    done[positions[index]] = Narrowing{dtype, *target_};
    total_.add(jobs[index].tensor_name, storage.users.size(), errors[index]);
  }
  return done;
}

void Narrower::fill_in(SaveReport& report) const {
  report.rounding = total_.report();
  report.kept = kept_;
}

std::string Narrower::objection(const PlannedStorage& storage, const StoragePlan& plan) const {
  const DTypeInfo& type = info(plan.tensors[storage.users.front()].dtype);
  for (const std::size_t user : storage.users) {
    const Tensor& tensor = plan.tensors[user];
    if (tensor.dtype != type.dtype) return "its memory is viewed as two dtypes";
  }
  for (const std::size_t user : storage.users) {
    const Tensor& tensor = plan.tensors[user];
    if (tensor.byte_offset % type.block_bytes != 0) return "its views overlap in the middle of a value";
    if (tensor.shape.empty() || storage.bytes->size() == type.block_bytes) return "it is a scalar";
    if (std::string reason = quantization_.reason_to_keep(tensor); !reason.empty()) return reason;
    if (roles_[user] == Role::bookkeeping) return "it is a counter or other bookkeeping";
  }
  return {};
}

std::string Narrower::objection(const RoundingError& error) const {
  if (error.overflowed != 0) return text("it has values too large for {}", to_string(*target_));
  if (error.flushed_to_zero > error.nonzero / 100)
    return text("over 1% of its values are too small for {}", to_string(*target_));
  return {};
}

void Narrower::keep(const PlannedStorage& storage, const StoragePlan& plan, const std::string& reason) {
  for (const std::size_t user : storage.users) {
    if (is_wider_float(plan.tensors[user])) kept_.push_back({plan.tensors[user].name, reason});
  }
}

}  // namespace tensorctl::native
