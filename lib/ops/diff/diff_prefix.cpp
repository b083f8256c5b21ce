// Counts the prefixes by which names differ.
#include "ops/diff/diff_prefix.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

namespace tensorctl {
namespace {

constexpr std::size_t most_prefix_steps = 4;
constexpr std::size_t most_voters = 256;
/// An ending as common as "weight" says nothing about which names belong together.
constexpr std::size_t most_prefixes_of_ending = 8;

using Names = std::vector<std::string_view>;
/// The prefix to replace, and what replaces it.
using PrefixChange = std::pair<std::string_view, std::string_view>;

Names unpaired_names(const Checkpoint& side, const Checkpoint& other) {
  Names names;
  for (const Tensor& tensor : side.tensors()) {
    if (other.find(tensor.name) == nullptr) names.emplace_back(tensor.name);
  }
  return names;
}

template <class Visit>
void for_each_split(std::string_view name, const Visit& visit) {
  for (std::size_t length = 0, steps = 0; steps <= most_prefix_steps; ++steps) {
    visit(name.substr(0, length), name.substr(length));
    length = name.find_first_of("./", length) + 1;
    if (length == 0) return;
  }
}

std::optional<PrefixChange> most_likely_change(const Names& a, const Names& b) {
  std::unordered_map<std::string_view, Names> prefixes_of_ending;
  for (const std::string_view name : b) {
    for_each_split(name, [&](std::string_view prefix, std::string_view ending) {
      if (Names& known = prefixes_of_ending[ending]; known.size() < most_prefixes_of_ending) known.push_back(prefix);
    });
  }
  std::map<PrefixChange, std::size_t> votes;
  for (std::size_t index = 0; index < a.size(); index += a.size() / most_voters + 1) {
    for_each_split(a[index], [&](std::string_view prefix, std::string_view ending) {
      // The longer is replaced, or else the change could apply to both sides.
      for (const std::string_view other : prefixes_of_ending[ending])
        ++votes[prefix.size() < other.size() ? PrefixChange(other, prefix) : PrefixChange(prefix, other)];
    });
  }
  const auto best = std::max_element(votes.begin(), votes.end(), [](const auto& left, const auto& right) {
    return std::pair(left.second, right.first.first.size()) < std::pair(right.second, left.first.first.size());
  });
  return best == votes.end() ? std::nullopt : std::optional(best->first);
}

std::unordered_set<std::string> changed_names(const Checkpoint& side, PrefixChange change) {
  std::unordered_set<std::string> names;
  for (const Tensor& tensor : side.tensors()) {
    std::string name = tensor.name;
    if (name.starts_with(change.first)) name.replace(0, change.first.size(), change.second);
    names.insert(std::move(name));
  }
  return names;
}

std::string with_backslashes(std::string_view literal, std::string_view special) {
  std::string escaped;
  for (const char character : literal) {
    if (special.find(character) != std::string_view::npos) escaped += '\\';
    escaped += character;
  }
  return escaped;
}

}  // namespace

std::optional<Rename> find_prefix_rename(const Checkpoint& a, const Checkpoint& b) {
  const Names only_a = unpaired_names(a, b);
  const std::size_t paired = a.tensors().size() - only_a.size();
  const std::size_t needed = paired + (std::min(a.tensors().size(), b.tensors().size()) + 1) / 2;
  if (needed > std::min(a.tensors().size(), b.tensors().size())) return std::nullopt;
  const std::optional<PrefixChange> change = most_likely_change(only_a, unpaired_names(b, a));
  if (!change) return std::nullopt;

  const std::unordered_set<std::string> names_a = changed_names(a, *change);
  const std::unordered_set<std::string> names_b = changed_names(b, *change);
  const auto common =
      std::count_if(names_a.begin(), names_a.end(), [&](const std::string& name) { return names_b.contains(name); });
  const bool collides = names_a.size() != a.tensors().size() || names_b.size() != b.tensors().size();
  if (collides || static_cast<std::size_t>(common) < needed) return std::nullopt;
  return Rename{"^" + with_backslashes(change->first, R"(\.^$|?*+()[]{}=)"), with_backslashes(change->second, "\\")};
}

}  // namespace tensorctl
