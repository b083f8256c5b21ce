// Chooses the tensors to cast, and converts their storages lazily.
#include "ops/edit/cast.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "core/fail.h"
#include "core/names.h"
#include "core/quantization_state.h"
#include "numeric/numbers.h"
#include "storage/ties.h"
#include "storage/views.h"
#include "tensorctl/roles.h"

namespace tensorctl {
namespace {

bool is_wide_float(DType dtype) {
  return info(dtype).kind == DTypeKind::floating && info(dtype).block_bytes > info(dtype).block_elements;
}

/// Unlike a narrow float, a block holds its own scales, so it can be made real without knowing the model.
bool is_castable(DType dtype) {
  return is_wide_float(dtype) || (info(dtype).kind == DTypeKind::block && decodes_to_f32(dtype));
}

/// Rounding the rest would spoil a training that is resumed. Where there are no weights, the optimizer must be meant.
std::string reason_to_keep_role(Role role, bool has_weights) {
  if (role == Role::bookkeeping) return "it is a counter or other bookkeeping";
  return role == Role::optimizer && has_weights ? "it is optimizer state" : "";
}

class Caster {
 public:
  Caster(std::vector<Tensor> tensors, DType target, RoundingMode mode, CastMeter& meter)
      : tensors_(std::move(tensors)), target_(target), mode_(mode), meter_(meter) {
    for (const Tensor& tensor : tensors_) quantization_.notice(tensor);
  }

  /// A tensor that must keep its precision protects its whole storage, or its ties would break.
  void choose(const std::vector<std::string>& keep_precision, const OutputFormat& format, const Value& metadata,
              std::vector<KeptTensor>& kept) {
    const std::vector<Role> roles = roles_of(tensors_, metadata);
    const bool has_weights = std::find(roles.begin(), roles.end(), Role::weights) != roles.end();
    std::unordered_set<const Storage*> protected_storages;
    std::unordered_set<const Storage*> protected_unasked;
    std::vector<Tensor*> candidates;
    for (Tensor& tensor : tensors_) {
      if (info(tensor.dtype).kind == DTypeKind::block && !is_castable(tensor.dtype) &&
          !matches_any_glob(keep_precision, tensor.name)) {
        in_tensor(tensor.name, [&] {
          fail(ErrorCode::unsupported, Remedy::keep_precision, "{} cannot be decoded", to_string(tensor.dtype));
        });
      }
      if (!is_castable(tensor.dtype) || tensor.dtype == target_) continue;
      std::string reason = quantization_.reason_to_keep(tensor);
      if (reason.empty())
        reason = reason_to_keep_role(roles[static_cast<std::size_t>(&tensor - tensors_.data())], has_weights);
      if (reason.empty() && format.why_not_cast != nullptr) reason = format.why_not_cast(tensor, metadata);
      const bool is_asked = matches_any_glob(keep_precision, tensor.name);
      if (!reason.empty()) kept.push_back({tensor.name, reason});
      if (reason.empty() && !is_asked) {
        candidates.push_back(&tensor);
      } else if (holder_of(tensor).storage) {
        (is_asked ? protected_storages : protected_unasked).insert(holder_of(tensor).storage.get());
      }
    }
    for (Tensor* tensor : candidates) {
      const Storage* storage = holder_of(*tensor).storage.get();
      if (protected_unasked.contains(storage)) {
        kept.push_back({tensor->name, "it shares memory with a tensor that is kept"});
      } else if (!protected_storages.contains(storage)) {
        chosen_.push_back(tensor);
      }
    }
  }

  void warn_of_quantized_weights(std::vector<std::string>& warnings) const {
    std::vector<std::string> names;
    for (const Tensor& tensor : tensors_) {
      const bool is_as_asked = tensor.dtype == target_ && !is_wide_float(target_);
      if (!is_as_asked && quantization_.is_codes(tensor)) names.push_back(tensor.name);
    }
    if (names.empty()) return;
    warnings.push_back(text("{} {} quantized, since a cast to {} does not dequantize: {}",
                            count_text(names.size(), "weight"), names.size() == 1 ? "stays" : "stay",
                            to_string(target_), name_list(names)));
  }

  [[nodiscard]] std::size_t chosen_count() const { return chosen_.size(); }

  void start_measuring() {
    std::unordered_map<const Storage*, const Tensor*> first_on_storage;
    for (const Tensor* tensor : chosen_) {
      const Tensor& holder = holder_of(*tensor);
      const auto [first, is_new] = first_on_storage.try_emplace(holder.storage.get(), &holder);
      const bool is_exact = target_ == DType::f64 || (target_ == DType::f32 && tensor->dtype != DType::f64);
      if (!is_exact && (is_new || !holder.is_same_view(*first->second))) meter_.add(tensor->name, holder);
    }
  }

  std::vector<Tensor> apply(std::vector<Loss>& losses) {
    std::vector<const Storage*> old_storages;
    for (const Tensor& tensor : tensors_) old_storages.push_back(holder_of(tensor).storage.get());
    for (Tensor* tensor : chosen_) {
      if (tensor->sparse) {
        auto parts = std::make_shared<Sparse>(*tensor->sparse);
        retype(parts->values);
        tensor->sparse = std::move(parts);
      }
      retype(*tensor);
    }

    std::unordered_map<const Storage*, const Storage*> successors;
    std::vector<std::string> parted;
    for (std::size_t index = 0; index < tensors_.size(); ++index) {
      const Storage* now = holder_of(tensors_[index]).storage.get();
      if (successors.try_emplace(old_storages[index], now).first->second != now) parted.push_back(tensors_[index].name);
    }
    if (!parted.empty()) {
      losses.push_back(
          {LossKind::sharing, "the cast parts views of one buffer in two dtypes or signs: " + name_list(parted)});
    }
    return std::move(tensors_);
  }

 private:
  /// The whole storage is converted, lazily, so that views keep their strides and stay on one storage.
  void retype(Tensor& tensor) {
    const DType source = std::exchange(tensor.dtype, target_);
    if (!tensor.storage) return;
    const std::uint64_t width = info(source).block_bytes;
    const std::uint64_t block_elements = info(source).block_elements;
    const std::uint64_t phase = tensor.byte_offset % width;
    // Frameworks cannot negate 8-bit floats, so a pending negation is carried out here.
    const bool negates = !is_wide_float(target_) && std::exchange(tensor.negate, false);
    StoragePtr& successor = converted_[{tensor.storage.get(), source, phase, negates}];
    if (!successor) {
      const std::uint64_t blocks = (tensor.storage->size() - phase) / width;
      const StoragePtr values = slice_storage(meter_.watched(tensor.storage), phase, blocks * width);
      successor =
          converted(sign_flipped(values, source, false, negates), source, target_, blocks * block_elements, mode_);
    }
    tensor.storage = successor;
    tensor.byte_offset = tensor.byte_offset / width * block_elements * info(target_).block_bytes;
  }

  std::vector<Tensor> tensors_;
  DType target_;
  RoundingMode mode_;
  CastMeter& meter_;
  QuantizationFinder quantization_;
  std::vector<Tensor*> chosen_;
  std::map<std::tuple<const Storage*, DType, std::uint64_t, bool>, StoragePtr> converted_;
};

}  // namespace

CastMeter cast_checkpoint(Checkpoint& checkpoint, DType target, const SaveOptions& options, ConvertReport& report,
                          const OutputFormat& format) {
  if (!is_cast_target(target)) {
    fail(ErrorCode::invalid_argument,
         "cannot cast to {}: the target must be f64, f32, f16, bf16 or a signed 8-bit float", to_string(target));
  }
  CastMeter meter(target, options.rounding, options.threads);
  Caster caster(checkpoint.take_tensors(), target, options.rounding, meter);
  caster.choose(options.keep_precision, format, checkpoint.metadata, report.kept);
  caster.warn_of_quantized_weights(report.warnings);
  report.cast_rounding.tensors += caster.chosen_count();
  caster.start_measuring();
  for (Tensor& tensor : caster.apply(report.losses)) checkpoint.add(std::move(tensor), no_limits);
  return meter;
}

}  // namespace tensorctl
