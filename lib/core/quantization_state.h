// Recognises weights that are quantized by a convention of names, and the tensors that their codes need.
#pragma once

#include <string>
#include <unordered_set>

#include "core/names.h"
#include "tensorctl/tensor.h"

namespace tensorctl {

/// The questions are answered from the tensors that were noticed so far.
class QuantizationFinder {
 public:
  void notice(const Tensor& tensor);

  /// True for scales, zero points, lookup tables and the like.
  [[nodiscard]] bool is_state(const Tensor& tensor) const;
  /// True for the codes of a weight, even where their bytes are labelled as wide floats. Not for block dtypes.
  [[nodiscard]] bool is_codes(const Tensor& tensor) const;
  /// Why the tensor must keep its dtype and its bits. Empty if it need not.
  [[nodiscard]] std::string reason_to_keep(const Tensor& tensor) const;

 private:
  using Names = std::unordered_set<std::string>;

  ScaleFinder float_scales_;
  /// Weights that have a lookup table or block maxima below them, and so are packed whatever their dtype says.
  Names packed_weights_;
  /// Modules with integers under a name that some scheme gives its codes.
  Names modules_with_codes_;
  /// Modules with a tensor of a quantized dtype, whose kernels also fix the dtype of the bias.
  Names modules_with_quantized_dtype_;
  /// The names of all integer matrices, without endings such as "_blocks".
  Names integer_stems_;
  /// What comes before "scale" and "zero_point" in the names that have these words.
  Names scale_stems_;
  Names zero_point_stems_;
};

}  // namespace tensorctl
