// For the tests of formats whose sample files, in testdata/, were written by the real frameworks.
#pragma once

#include <algorithm>
#include <set>

#include "support/support.h"

namespace tensorctl::testing {

[[nodiscard]] inline fs::path fixture(const std::string& name) {
  return fs::path(TENSORCTL_SOURCE_DIR) / "testdata" / name;
}

inline void copy_fixtures(const std::string& name, const TemporaryFolder& to) {
  fs::copy(fixture(name), to.path(), fs::copy_options::recursive);
}

inline ConvertReport write_as(Checkpoint checkpoint, const fs::path& path, ConvertOptions options = {}) {
  options.save.sync = false;
  options.save.overwrite = true;
  return convert(std::move(checkpoint), path, options);
}

[[nodiscard]] inline Checkpoint through_native(const Checkpoint& checkpoint) {
  return loaded(saved(checkpoint, {.compression = Compression::fast}));
}

inline void read_all_tensors(const Checkpoint& checkpoint) {
  // A flipped size can make a constant that stands for terabytes.
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (tensor.byte_size() <= 1 << 20) static_cast<void>(bytes_of(tensor));
  }
}

[[nodiscard]] inline std::string with_replaced(std::string bytes, std::string_view from, std::string_view to) {
  const std::size_t position = bytes.find(from);
  REQUIRE(position != std::string::npos);
  return bytes.replace(position, from.size(), to);
}

[[nodiscard]] inline Node& node_making(Graph& graph, const std::string& output) {
  const auto found = std::find_if(graph.nodes.begin(), graph.nodes.end(),
                                  [&](const Node& node) { return node.outputs.at(0) == output; });
  REQUIRE(found != graph.nodes.end());
  return *found;
}

[[nodiscard]] inline Attribute& attribute_named(Node& node, const std::string& name) {
  const auto found = std::find_if(node.attributes.begin(), node.attributes.end(),
                                  [&](const Attribute& each) { return each.name == name; });
  REQUIRE(found != node.attributes.end());
  return *found;
}

/// Flips a bit in every `step`th byte, and gives `use` each result.
inline void for_each_flip(const std::string& file, std::size_t step, const std::function<void(std::string)>& use) {
  for (std::size_t position = 0; position < file.size(); position += step) {
    CAPTURE(position);
    std::string damaged = file;
    damaged[position] = static_cast<char>(damaged[position] ^ 1 << position / step % 8);
    use(std::move(damaged));
  }
}

/// What `open` gives, with every tensor read. Nothing if that is refused, which must be for a fault of the file.
inline std::optional<Checkpoint> unless_refused(const std::function<Checkpoint()>& open) {
  try {
    Checkpoint checkpoint = open();
    read_all_tensors(checkpoint);
    return checkpoint;
  } catch (const Error& error) {
    CHECK_MESSAGE((error.code() != ErrorCode::io && error.code() != ErrorCode::exists), error.what());
    return std::nullopt;
  }
}

/// For a format without checksums, where a flip may give another sound file. That file must then be written back by
/// `write` with the values that were read, or be refused there.
inline void check_flips_survive_a_copy(const std::string& file, std::size_t step,
                                       const std::function<std::string(const Checkpoint&)>& write) {
  for_each_flip(file, step, [&](const std::string& damaged) {
    const std::optional<Checkpoint> read = unless_refused([&] { return loaded(damaged); });
    const auto copy = read ? unless_refused([&] { return loaded(write(*read)); }) : std::nullopt;
    if (!read || !copy) return;
    const auto values = [](const Checkpoint& checkpoint) {
      std::set<std::string> all;
      for (const Tensor& tensor : checkpoint.tensors()) all.insert(bytes_of(tensor));
      return all;
    };
    CHECK((values(*copy) == values(*read)));
  });
}

}  // namespace tensorctl::testing
