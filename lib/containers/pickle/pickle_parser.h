// Reads a pickle as data. An import or a call is recorded as a node, and never carried out.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tensorctl/limits.h"
#include "tensorctl/storage.h"

namespace tensorctl::pickle {

enum class Kind : std::uint8_t {
  // clang-format off
  none, boolean, integer, big_integer, real, text, bytes, bytearray,
  tuple, list, set, frozenset, dict, global, call, persistent_id,
  // clang-format on
};

struct Node;

/// `callable(*arguments, **keywords)`, and what the pickle then does to the result.
struct Call {
  const Node* callable = nullptr;
  const Node* arguments = nullptr;
  const Node* keywords = nullptr;
  const Node* state = nullptr;
  std::vector<const Node*> appended{};
};

/// Nodes may be shared, and may form cycles. The `as_` methods throw Error (corrupt) on a node of another kind.
struct Node {
  Kind kind = Kind::none;
  /// Marks for whoever walks the graph.
  mutable std::uint8_t marks = 0;
  /// Set on a tensor or an array once it has been read, or reported as unread.
  mutable bool is_accounted_for = false;
  /// A boolean, an integer, or the bits of a real.
  std::int64_t number = 0;
  /// Text, bytes, the digits of a big integer, or a global's "module.name".
  std::string_view text{};
  /// Those of a container, or the one of a persistent id. In a dict and in a call, keys and values by turns.
  std::vector<const Node*> items{};
  Call* call = nullptr;

  /// The name of the global that this node calls, or "".
  [[nodiscard]] std::string_view callee() const;
  /// The arguments of a call, of which there must be at least `fewest`.
  [[nodiscard]] std::span<const Node* const> arguments(std::size_t fewest) const;
  /// The value under a text key, in a dict or in the state of an object. Null if there is none.
  [[nodiscard]] const Node* find(std::string_view key) const;
  [[nodiscard]] const Node& at(std::string_view key) const;

  [[nodiscard]] std::int64_t as_integer() const;
  [[nodiscard]] double as_real() const;
  [[nodiscard]] std::string_view as_text() const;
  /// The items of a tuple, a list or a torch.Size, of which there must be at least `fewest`.
  [[nodiscard]] std::span<const Node* const> as_sequence(std::size_t fewest = 0) const;
  [[nodiscard]] std::vector<std::int64_t> as_integers() const;
};

struct Pickle {
  const Node* root = nullptr;
  std::uint64_t byte_size = 0;
  std::set<std::string, std::less<>> globals;
  std::vector<const Node*> persistent_ids;

  std::deque<Node> nodes;
  std::deque<Call> calls;
  std::deque<std::string> texts;
  /// The content of the bytes that parse_in_place() did not read. Their `text` is empty.
  std::unordered_map<const Node*, StoragePtr> left_in_file;
};

using PicklePtr = std::shared_ptr<const Pickle>;

/// True for the start of a pickle of protocol 2 to 5.
[[nodiscard]] bool starts_as_pickle(std::string_view head);
/// The same for protocols 0 and 1. They have no mark, so all of `head` must make sense.
[[nodiscard]] bool starts_as_old_pickle(std::string_view head);

/// Reads the one pickle that starts at `offset`. `archive_bytes` is the size of the file that it may be inflated from.
/// Throws Error: corrupt, unsupported, limit.
[[nodiscard]] PicklePtr parse(const Storage& file, std::uint64_t offset, const Limits& limits,
                              std::optional<std::uint64_t> archive_bytes = std::nullopt);

/// The same, but large bytes stay in the file, and so do the arrays that joblib writes between the opcodes.
[[nodiscard]] PicklePtr parse_in_place(const StoragePtr& file, std::uint64_t offset, const Limits& limits);

}  // namespace tensorctl::pickle
