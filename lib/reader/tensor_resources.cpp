// Allocates, copies and adopts the tensors of a request.
#include "tensorctl/tensor_resources.h"

#include "core/checked.h"
#include "reader/adoption.h"
#include "reader/arena.h"
#include "reader/dlpack_types.h"
#include "reader/request.h"
#include "tensorctl/content.h"

namespace tensorctl {
namespace {

using embedded::Adoption;

constexpr std::uint64_t largest_growth = std::uint64_t{64} << 20;

/// What the library calls corrupt in a file is a wrong argument here.
template <class Work>
auto on_arguments(const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::corrupt) throw;
    throw Error(ErrorCode::invalid_argument, error.detail());
  }
}

std::uint64_t size_of_values(DType dtype, ShapeView shape) {
  const DTypeInfo& type = info(dtype);
  if (type.kind == DTypeKind::string) {
    fail(ErrorCode::invalid_argument, "strings have no fixed size; use make_tensor_from()");
  }
  if (type.kind == DTypeKind::block && (shape.empty() || shape.back() % type.block_elements != 0)) {
    fail(ErrorCode::invalid_argument, "the rows of {} are not whole {} blocks", shape_text(shape), type.name);
  }
  return on_arguments([&] { return byte_size(dtype, shape); });
}

void require_size(DType dtype, ShapeView shape, Bytes bytes) {
  if (dtype == DType::string) {
    on_arguments([&] { return TensorView{dtype, shape, bytes}.strings(); });
  } else if (const std::uint64_t needed = size_of_values(dtype, shape); needed != bytes.size()) {
    fail(ErrorCode::invalid_argument, "{} {} needs {} bytes, but the buffer has {}", to_string(dtype),
         shape_text(shape), needed, bytes.size());
  }
}

std::span<const std::int64_t> keep_shape(embedded::Arena& arena, ShapeView shape) {
  auto* kept = reinterpret_cast<std::int64_t*>(arena.allocate(shape.size_bytes()).data());
  std::copy(shape.begin(), shape.end(), kept);
  return {kept, shape.size()};
}

bool is_row_major(ShapeView shape, const std::int64_t* strides) {
  std::int64_t expected = 1;
  for (std::size_t axis = shape.size(); strides != nullptr && axis-- > 0; expected *= shape[axis]) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
  }
  return true;
}

void gather(DType dtype, ShapeView shape, const std::int64_t* strides, const std::byte* first, MutableBytes into) {
  // Only the strides tell how far the memory reaches on either side of the first element.
  constexpr std::uint64_t middle = max_size / 2;
  Tensor tensor{.dtype = dtype,
                .shape = Shape(shape.begin(), shape.end()),
                .byte_offset = middle,
                .strides = Shape(strides, strides + shape.size())};
  const ByteRange range = on_arguments([&] { return tensor.viewed_range(); });
  tensor.byte_offset = middle - range.begin;
  tensor.storage = borrow_storage({first - tensor.byte_offset, range.size()});
  read_into(tensor, into);
}

}  // namespace

class TensorResources::State {
 public:
  explicit State(std::uint64_t budget_bytes)
      : budget_bytes_(budget_bytes),
        made_(std::min(budget_bytes, largest_growth)),
        outputs_(std::min(budget_bytes, largest_growth)) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { clear_outputs(); }

  [[nodiscard]] MutableBytes make_zeros(std::uint64_t byte_size) {
    require_room(byte_size);
    const MutableBytes bytes = made_.allocate(byte_size);
    std::memset(bytes.data(), 0, bytes.size());
    made_bytes_ += byte_size;
    return bytes;
  }

  [[nodiscard]] std::span<const std::int64_t> make_shape(ShapeView shape) { return keep_shape(made_, shape); }

  /// `strides` may be null. Where they are not row-major, `bytes` only has the right start and size.
  TensorView adopt(Adoption adoption, DType dtype, ShapeView shape, Bytes bytes, const std::int64_t* strides) {
    if (bytes.data() == nullptr && !bytes.empty()) fail(ErrorCode::invalid_argument, "the output's data is null");
    const bool is_dense = bytes.empty() || is_row_major(shape, strides);
    const bool needs_copy = !is_dense || !embedded::is_aligned(bytes, embedded::element_alignment(dtype));
    require_room(bytes.size());
    TensorView view{dtype, keep_shape(outputs_, shape), bytes};
    if (needs_copy) {
      const MutableBytes copy = outputs_.allocate(bytes.size());
      if (is_dense) {
        std::copy(bytes.begin(), bytes.end(), copy.begin());
      } else {
        gather(dtype, shape, strides, bytes.data(), copy);
      }
      view.bytes = copy;
    }
    adoptions_.push_back(std::move(adoption));
    output_bytes_ += bytes.size();
    return view;
  }

  TensorView adopt(Adoption adoption, const DLTensor& tensor) {
    if (tensor.device.device_type != kDLCPU && tensor.device.device_type != kDLCUDAHost) {
      fail(ErrorCode::unsupported, "the output is on a device of DLPack type {}; copy it to the CPU first",
           static_cast<int>(tensor.device.device_type));
    }
    if (tensor.ndim < 0 || (tensor.ndim > 0 && tensor.shape == nullptr)) {
      fail(ErrorCode::invalid_argument, "the DLPack tensor has no shape for its {} dimensions", tensor.ndim);
    }
    const DType dtype = embedded::dtype_from_dlpack(tensor.dtype);
    const ShapeView shape(std::span<const std::int64_t>(tensor.shape, static_cast<std::size_t>(tensor.ndim)));
    const auto* first = tensor.data == nullptr ? nullptr : static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
    return adopt(std::move(adoption), dtype, shape, {first, size_of_values(dtype, shape)}, tensor.strides);
  }

  void clear_tensors() noexcept {
    made_.clear();
    made_bytes_ = 0;
  }

  void clear_outputs() noexcept {
    while (!adoptions_.empty()) adoptions_.pop_back();
    outputs_.clear();
    output_bytes_ = 0;
  }

  void trim() noexcept {
    made_.free_unused_blocks();
    outputs_.free_unused_blocks();
  }

  [[nodiscard]] std::uint64_t live_bytes() const noexcept { return made_bytes_ + output_bytes_; }
  [[nodiscard]] std::uint64_t reserved_bytes() const noexcept {
    return made_.reserved_bytes() + outputs_.reserved_bytes();
  }

 private:
  void require_room(std::uint64_t byte_size) const {
    if (!fits_within(live_bytes(), byte_size, budget_bytes_)) {
      fail(ErrorCode::limit, "{} more would go past the budget of {} bytes, of which {} are in use",
           count_text(byte_size, "byte"), budget_bytes_, live_bytes());
    }
  }

  std::uint64_t budget_bytes_;
  embedded::Arena made_;
  embedded::Arena outputs_;
  std::uint64_t made_bytes_ = 0;
  std::uint64_t output_bytes_ = 0;
  std::vector<Adoption> adoptions_;
};

void resources_detail::fail_ragged(std::span<const std::int64_t> place, std::size_t found, std::int64_t expected) {
  fail(ErrorCode::invalid_argument, "the input is ragged: the vector at {} has {}, but the one at {} has {}",
       shape_text(place), count_text(found, "item"), shape_text(Shape(place.size())), expected);
}

TensorResources::TensorResources(std::uint64_t budget_bytes) : state_(std::make_unique<State>(budget_bytes)) {}
TensorResources::TensorResources(TensorResources&& other) noexcept = default;
TensorResources& TensorResources::operator=(TensorResources&& other) noexcept = default;
TensorResources::~TensorResources() = default;

MutableBytes TensorResources::make_buffer(DType dtype, std::uint64_t count) {
  return state_->make_zeros(size_of_values(dtype, {static_cast<std::int64_t>(count)}));
}

MutableTensorView TensorResources::make_tensor(DType dtype, ShapeView shape) {
  const std::uint64_t byte_size = size_of_values(dtype, shape);
  return {dtype, state_->make_shape(shape), state_->make_zeros(byte_size)};
}

MutableTensorView TensorResources::make_tensor(DType dtype, ShapeView shape, MutableBytes buffer) {
  require_size(dtype, shape, buffer);
  if (!embedded::is_aligned(buffer, embedded::element_alignment(dtype))) {
    fail(ErrorCode::invalid_argument, "the buffer is not aligned for {}", to_string(dtype));
  }
  return {dtype, state_->make_shape(shape), buffer};
}

MutableTensorView TensorResources::make_strings(ShapeView shape, std::uint64_t byte_size) {
  return {DType::string, state_->make_shape(shape), state_->make_zeros(byte_size)};
}

TensorView TensorResources::adopt_output(DType dtype, ShapeView shape, Bytes bytes, void (*release)(void*),
                                         void* context) {
  Adoption adoption(release, context);
  require_size(dtype, shape, bytes);
  return state_->adopt(std::move(adoption), dtype, shape, bytes, nullptr);
}

TensorView TensorResources::adopt_output(DLManagedTensorVersioned* output) {
  auto* versioned = reinterpret_cast<embedded::VersionedTensor*>(output);
  Adoption adoption = embedded::adoption_of(output);
  // In another major version, only the deleter is known to be in its place.
  if (versioned->major_version != embedded::VersionedTensor::known_major_version) {
    fail(ErrorCode::unsupported, "the output has DLPack version {}, which needs a newer tensorctl",
         versioned->major_version);
  }
  return state_->adopt(std::move(adoption), versioned->dl_tensor);
}

TensorView TensorResources::adopt_output(DLManagedTensor* output) {
  Adoption adoption = embedded::adoption_of(output);
  return state_->adopt(std::move(adoption), output->dl_tensor);
}

void TensorResources::clear_tensors() noexcept { state_->clear_tensors(); }
void TensorResources::clear_outputs() noexcept { state_->clear_outputs(); }
void TensorResources::trim() noexcept { state_->trim(); }
std::uint64_t TensorResources::live_bytes() const noexcept { return state_->live_bytes(); }
std::uint64_t TensorResources::reserved_bytes() const noexcept { return state_->reserved_bytes(); }

}  // namespace tensorctl
