// Hands out each tensor in place where it can, and decodes it otherwise.
#include "tensorctl/reader.h"

#include <algorithm>
#include <thread>

#include "core/checked.h"
#include "io/local/read/mappings.h"
#include "os/pages.h"
#include "reader/batch.h"
#include "reader/request.h"
#include "reader/sources.h"
#include "reader/tensor_memory.h"
#include "storage/converted.h"

namespace tensorctl {
namespace {

LoadOptions load_options(const ReaderOptions& options) {
  if (!std::has_single_bit(options.alignment) || options.alignment > 64) {
    fail(ErrorCode::invalid_argument, "the alignment is {}, but must be a power of two up to 64", options.alignment);
  }
  return {.verify = options.verify,
          .map = options.map,
          .limits = options.limits,
          .moved_base = options.moved_base,
          .mappings = std::make_shared<Mappings>()};
}

unsigned decoding_threads(unsigned requested) {
  constexpr unsigned most_threads = 16;
  // Not thread_count(), whose look at the CPU quota would link iostreams: 400 KiB in a static app.
  return std::min(requested != 0 ? requested : std::thread::hardware_concurrency(), most_threads);
}

std::string label_or(const ReaderOptions& options, const std::string& otherwise) {
  return options.label.empty() ? otherwise : options.label;
}

}  // namespace

class Reader::State {
 public:
  State(const Input& input, ReaderOptions options)
      : options_(std::move(options)),
        checkpoint_(embedded::read_index(input, options_.extra_format)),
        label_(checkpoint_.origin.folder.empty() ? input.label : checkpoint_.origin.folder),
        is_in_memory_(input.file->find_mapped(0, input.file->size()).has_value()) {
    for (const FileMapping* mapping : input.options.mappings->all()) {
      if (std::shared_ptr<void> pages = mapping->pages.lock())
        mappings_.push_back({std::move(pages), mapping->byte_size});
    }
  }

  [[nodiscard]] const Checkpoint& checkpoint() const { return checkpoint_; }

  /// Runs `work` on the named tensor, and names it and the file in errors.
  template <class Work>
  decltype(auto) with_tensor(std::string_view name, const Work& work) const {
    return in_file(label_, [&] {
      const Tensor& tensor = checkpoint_.at(name);
      return in_tensor(name, [&] { return work(tensor); });
    });
  }

  [[nodiscard]] TensorData get(const Tensor& tensor, const ReadOptions& options) const {
    embedded::Request request = embedded::plan_request(tensor, options);
    const std::size_t alignment = std::max<std::size_t>(options_.alignment, embedded::element_alignment(request.dtype));
    const std::optional<Bytes> in_place = embedded::find_in_place(request, workers_);
    if (in_place && embedded::is_aligned(*in_place, alignment)) {
      if (is_in_mapping(*in_place)) tensor_memory_.note_mapped(tensor, request.dtype, *in_place);
      return {request.dtype, std::move(request.shape), *in_place, std::move(request.content), true};
    }
    if (options_.require_zero_copy) {
      fail(ErrorCode::unsupported, "it cannot be had without a copy, because {}",
           in_place ? text("it is not aligned to {} bytes", alignment) : why_decoded(tensor, request));
    }

    const auto decode = [&] {
      auto values = std::make_shared<const embedded::DecodedValues>(request.range.size());
      embedded::decode_into(request, values->bytes(), workers_);
      return values;
    };
    embedded::DecodedPtr values;
    if (request.is_whole()) {
      values = tensor_memory_.decode_once(tensor, request.dtype, decode);
    } else if (!request.is_cut_out) {
      values = tensor_memory_.find_decoded(tensor, request.dtype);
    }
    Bytes bytes = values ? values->bytes().subspan(request.range.begin, request.range.size()) : Bytes();
    if (!values || !embedded::is_aligned(bytes, alignment)) {
      values = decode();
      bytes = values->bytes();
    }
    return {request.dtype, std::move(request.shape), bytes, std::move(values), false};
  }

  void read_into(const Tensor& tensor, MutableBytes into, const ReadOptions& options) const {
    const embedded::Request request = embedded::plan_request(tensor, options);
    request.require_size(into.size());
    embedded::decode_into(request, into, workers_);
  }

  template <class Into>
  void read_many(std::span<const ReadRequest> requests, Into& into) const {
    in_file(label_, [&] { embedded::Batch(checkpoint_, requests).read(into, workers_); });
  }

  void prefetch(const Tensor& tensor, const ReadOptions& options) const {
    const TensorData data = get(tensor, options);
    if (is_in_mapping(data.bytes())) os::read_pages_ahead(data.bytes());
  }

  void release(const Tensor& tensor) const { tensor_memory_.release(tensor); }

 private:
  struct Mapping {
    std::shared_ptr<void> pages;
    std::size_t byte_size = 0;
  };

  [[nodiscard]] bool is_in_mapping(Bytes bytes) const {
    const auto address = [](const void* start) { return reinterpret_cast<std::uintptr_t>(start); };
    for (const Mapping& mapping : mappings_) {  // NOLINT(readability-use-anyofallof): that unrolls into more code
      if (fits_within(address(bytes.data()) - address(mapping.pages.get()), bytes.size(), mapping.byte_size))
        return !bytes.empty();
    }
    return false;
  }

  [[nodiscard]] std::string why_decoded(const Tensor& tensor, const embedded::Request& request) const {
    if (!is_in_memory_) return "the file is read, not mapped";
    if (tensor.sparse) return "it is sparse";
    if (tensor.storage->encoding().compressed) return "it is compressed";
    if (const DType stored = as_stored(tensor).dtype; stored != request.dtype) {
      return text("it is stored as {}, not {}", to_string(stored), to_string(request.dtype));
    }
    if (request.is_cut_out) return "the slice does not lie in one piece";
    return "its values are not stored as they are read, in row-major order";
  }

  ReaderOptions options_;
  Checkpoint checkpoint_;
  std::string label_;
  bool is_in_memory_;
  // The files that we mapped. Dropping pages of the caller's buffer would erase them.
  std::vector<Mapping> mappings_;
  mutable embedded::TensorMemory tensor_memory_;
  Workers workers_{decoding_threads(options_.threads)};
};

Reader Reader::open(const std::filesystem::path& path, const ReaderOptions& options) {
  const Input input = embedded::input_at(embedded::regular_file_at(path), load_options(options));
  return Reader(std::make_shared<const State>(input, options));
}

Reader Reader::open_memory(Bytes file, const ReaderOptions& options, std::shared_ptr<const void> owner) {
  const Input input =
      make_input(borrow_storage(file, std::move(owner)), label_or(options, "<memory>"), load_options(options));
  return Reader(std::make_shared<const State>(input, options));
}

Reader Reader::open_descriptor(int descriptor, std::uint64_t offset, std::uint64_t byte_size,
                               const ReaderOptions& options) {
  const std::string label = label_or(options, text("<descriptor {}>", descriptor));
  const Input input = embedded::descriptor_input(descriptor, offset, byte_size, label, load_options(options));
  return Reader(std::make_shared<const State>(input, options));
}

Reader Reader::open_callback(std::uint64_t byte_size, ReadFunction read, const ReaderOptions& options) {
  const Input input =
      embedded::callback_input(byte_size, std::move(read), label_or(options, "<callback>"), load_options(options));
  return Reader(std::make_shared<const State>(input, options));
}

const Checkpoint& Reader::checkpoint() const { return state_->checkpoint(); }

TensorData Reader::get(std::string_view name, const ReadOptions& options) const {
  return state_->with_tensor(name, [&](const Tensor& tensor) { return state_->get(tensor, options); });
}

void Reader::read_into(std::string_view name, MutableBytes into, const ReadOptions& options) const {
  state_->with_tensor(name, [&](const Tensor& tensor) { state_->read_into(tensor, into, options); });
}

void Reader::read_many(std::span<const ReadRequest> requests, std::span<const MutableBytes> buffers) const {
  state_->read_many(requests, buffers);
}

void Reader::read_many(std::span<const ReadRequest> requests, TransferTarget& target) const {
  state_->read_many(requests, target);
}

std::uint64_t Reader::byte_size(std::string_view name, const ReadOptions& options) const {
  return state_->with_tensor(
      name, [&](const Tensor& tensor) { return embedded::plan_request(tensor, options).range.size(); });
}

void Reader::prefetch(std::string_view name, const ReadOptions& options) const {
  state_->with_tensor(name, [&](const Tensor& tensor) { state_->prefetch(tensor, options); });
}

void Reader::release(std::string_view name) const {
  state_->with_tensor(name, [&](const Tensor& tensor) { state_->release(tensor); });
}

}  // namespace tensorctl
