// Metadata as a pickle that torch loads without running code.
#pragma once

#include "containers/pickle/pickle_writer.h"

namespace tensorctl::pytorch {

/// What a metadata tree loses on its way into such a pickle: for each kind of loss, the paths.
using Simplifications = std::vector<std::pair<std::string, std::vector<std::string>>>;

/// Writes metadata trees. No value can make it name a global that is not on its own short list.
class ValueWriter {
 public:
  using Attributes = std::unordered_map<std::string, const Value*>;

  /// `attributes` are set on the ordered dicts at their paths.
  ValueWriter(PickleWriter& out, std::function<void(const TensorRef&)> write_tensor, Attributes attributes = {})
      : out_(out), write_tensor_(std::move(write_tensor)), attributes_(std::move(attributes)) {}

  void write(const Value& value, const std::string& path);
  void note(const std::string& change, const std::string& path);
  [[nodiscard]] const Simplifications& simplifications() const { return simplifications_; }

 private:
  bool write_exact(const Value& value, const std::string& path);
  void write_items(const std::vector<Value>& items, const std::string& path);
  void write_entries(const Map& map, const std::string& path);
  void write_object(const Value& value, const Object& object, const std::string& path);
  void write_string(const std::string& content, const std::string& path);

  PickleWriter& out_;
  std::function<void(const TensorRef&)> write_tensor_;
  Attributes attributes_;
  Simplifications simplifications_;
};

/// A whole pickle of a tree without tensors.
[[nodiscard]] std::string pickle_of(const Value& tree);

}  // namespace tensorctl::pytorch
