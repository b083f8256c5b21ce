// Reads the list of hashes that a checkpoint is verified against.
#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "catalog/open.h"
#include "containers/json/json_events.h"
#include "core/ascii.h"
#include "core/checked.h"
#include "core/storages.h"
#include "tensorctl/verify.h"

namespace tensorctl {
namespace {

class HashesHandler final : public JsonHandler {
 public:
  void handle(const JsonEvent& event) override {
    using Kind = JsonEvent::Kind;
    if (event.depth == 1) {
      if (event.key == "fingerprint") hashes.fingerprint = lower_case(event.string);
      is_in_tensors_ = event.key == "tensors" && event.kind == Kind::array;
      has_tensors = has_tensors || is_in_tensors_;
    }
    if (!is_in_tensors_ || event.depth < 2) return;
    if (event.depth == 2 && event.kind != Kind::end) hashes.tensors.emplace_back();
    TensorHash& tensor = hashes.tensors.back();
    if (event.depth == 3) {
      is_in_shape_ = event.key == "shape";
      if (event.key == "name") tensor.name = event.string;
      if (event.key == "dtype") tensor.dtype = event.string;
      if (event.key == "xxh128") tensor.xxh128 = lower_case(event.string);
    } else if (event.depth == 4 && is_in_shape_) {
      tensor.shape.push_back(dimension_of(event));
    }
  }

  Hashes hashes;
  bool has_tensors = false;

 private:
  /// A list that has been through another program may say 128.0 for 128.
  static std::int64_t dimension_of(const JsonEvent& event) {
    if (event.kind == JsonEvent::Kind::natural_number)
      return static_cast<std::int64_t>(std::min(event.number, max_size));
    const double size = event.real.value_or(-1);
    if (size < 0 || size > 0x1p53 || size != std::floor(size))
      fail(ErrorCode::invalid_argument, "a shape in the list of hashes has something other than whole numbers");
    return static_cast<std::int64_t>(size);
  }

  bool is_in_tensors_ = false;
  bool is_in_shape_ = false;
};

}  // namespace

Hashes read_hashes(const std::filesystem::path& path, const Limits& limits) {
  const Location place = locate(path);
  return in_file(input_label(place), [&] {
    const StoragePtr file = place.open();
    check_limit(file->size(), limits.max_index_bytes, "the size of the hashes", "max_index_bytes");
    HashesHandler handler;
    try {
      parse_json(text_file_as_utf8(read_string(*file, 0, file->size())), "the list of hashes", handler);
    } catch (const Error& error) {
      // It is an argument that is at fault here, not a checkpoint.
      throw Error(error.code() == ErrorCode::corrupt ? ErrorCode::invalid_argument : error.code(), error.detail());
    }
    const std::vector<TensorHash>& tensors = handler.hashes.tensors;
    if (!handler.has_tensors ||
        std::any_of(tensors.begin(), tensors.end(), [](const TensorHash& tensor) { return tensor.xxh128.empty(); })) {
      fail(ErrorCode::invalid_argument, "it has no hashes; it must be the JSON of an inspection with hashes");
    }
    std::unordered_set<std::string_view> names;
    for (const TensorHash& tensor : tensors) {
      if (!names.insert(tensor.name).second)
        fail(ErrorCode::invalid_argument, "it lists the tensor {} twice", quote(tensor.name));
    }
    return std::move(handler.hashes);
  });
}

}  // namespace tensorctl
