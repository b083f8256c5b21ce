// Reads the list of hashes that a checkpoint is verified against.
#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "catalog/open.h"
#include "catalog/published_digests.h"
#include "containers/json/json_events.h"
#include "core/ascii.h"
#include "core/checked.h"
#include "core/storages.h"
#include "io/read_hints.h"
#include "tensorctl/verify.h"

namespace tensorctl {
namespace {

class HashesHandler final : public JsonHandler {
 public:
  void handle(const JsonEvent& event) override {
    using Kind = JsonEvent::Kind;
    if (event.depth == 1) {
      if (event.key == "fingerprint") hashes.fingerprint = lower_case(event.string);
      is_in_parts_ = event.key == "parts" && event.kind == Kind::array;
      is_in_tensors_ = event.key == "tensors" && event.kind == Kind::array;
      has_tensors = has_tensors || is_in_tensors_;
    }
    if (is_in_parts_ && event.depth >= 2) handle_part(event);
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
  void handle_part(const JsonEvent& event) {
    const bool opens = event.kind != JsonEvent::Kind::end;
    if (event.depth == 2 && opens) hashes.parts.emplace_back();
    PartSummary& part = hashes.parts.back();
    if (event.depth == 3) {
      is_in_files_ = event.key == "files";
      if (event.key == "name") part.name = event.string;
      if (event.key == "format") part.format = event.string;
      if (event.key == "fingerprint") part.fingerprint = lower_case(event.string);
      if (event.key == "metadata_xxh128") part.metadata_xxh128 = lower_case(event.string);
      for (const PartRole role :
           {PartRole::main, PartRole::component, PartRole::training_state, PartRole::alternative}) {
        if (event.key == "role" && event.string == to_string(role)) part.role = role;
      }
    } else if (is_in_files_ && event.depth == 4 && opens) {
      part.files.emplace_back();
    } else if (is_in_files_ && event.depth == 5) {
      if (event.key == "name") part.files.back().name = event.string;
      if (event.key == "bytes") part.files.back().bytes = static_cast<std::uint64_t>(dimension_of(event));
      if (event.key == "xxh128") part.files.back().xxh128 = lower_case(event.string);
    }
  }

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
  bool is_in_parts_ = false;
  bool is_in_files_ = false;
};

}  // namespace

Hashes read_hashes(const std::filesystem::path& path, const Limits& limits) {
  const Location place = locate(path);
  if (is_remote(place) && !place.name().ends_with(".json") && find_published_files(place))
    return {.source = path, .is_published = true};
  return in_file(input_label(place), [&] {
    if (place.is_folder())
      fail(ErrorCode::invalid_argument, "this is a folder, not a list of hashes; a diff compares two checkpoints");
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
    if (!place.is_standard_stream()) handler.hashes.source = path;
    return std::move(handler.hashes);
  });
}

}  // namespace tensorctl
