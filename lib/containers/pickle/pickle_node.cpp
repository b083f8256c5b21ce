// The checked accessors of a pickle's nodes.
#include <array>
#include <bit>

#include "containers/pickle/pickle_parser.h"
#include "core/fail.h"

namespace tensorctl::pickle {
namespace {

[[noreturn]] void fail_kind(const Node& node, std::string_view expected) {
  constexpr std::array<std::string_view, 16> names = {
      "None",    "a bool", "an integer", "a huge integer", "a float", "text",     "bytes",     "a bytearray",
      "a tuple", "a list", "a set",      "a frozenset",    "a dict",  "a global", "an object", "a storage"};
  fail(ErrorCode::corrupt, "the pickle has {} where {} belongs", names.at(static_cast<std::size_t>(node.kind)),
       expected);
}

}  // namespace

std::string_view Node::callee() const {
  return call != nullptr && call->callable->kind == Kind::global ? call->callable->text : "";
}

std::span<const Node* const> Node::arguments(std::size_t fewest) const {
  if (call == nullptr) fail_kind(*this, "an object");
  const std::vector<const Node*>& all = call->arguments->items;
  if (all.size() < fewest) {
    fail(ErrorCode::corrupt, "the pickle gives {} {} instead of {}", printable(callee()),
         count_text(all.size(), "argument"), fewest);
  }
  return all;
}

const Node* Node::find(std::string_view key) const {
  const Node* holder = call != nullptr && items.empty() ? call->state : this;
  if (holder == nullptr || (holder->kind != Kind::dict && holder->kind != Kind::call)) return nullptr;
  for (std::size_t index = 0; index < holder->items.size(); index += 2) {
    if (holder->items[index]->kind == Kind::text && holder->items[index]->text == key) return holder->items[index + 1];
  }
  return nullptr;
}

const Node& Node::at(std::string_view key) const {
  const Node* found = find(key);
  if (found == nullptr) fail(ErrorCode::corrupt, "the pickle lacks the entry {}", quote(key));
  return *found;
}

std::int64_t Node::as_integer() const {
  if (kind != Kind::integer && kind != Kind::boolean) fail_kind(*this, "an integer");
  return number;
}

double Node::as_real() const {
  return kind == Kind::real ? std::bit_cast<double>(number) : static_cast<double>(as_integer());
}

std::string_view Node::as_text() const {
  if (kind != Kind::text) fail_kind(*this, "text");
  return text;
}

std::span<const Node* const> Node::as_sequence(std::size_t fewest) const {
  const Node& holder = callee() == "torch.Size" ? *arguments(1)[0] : *this;
  if ((holder.kind != Kind::tuple && holder.kind != Kind::list) || holder.items.size() < fewest) {
    fail_kind(holder, fewest == 0 ? "a tuple" : "a tuple of " + std::to_string(fewest));
  }
  return holder.items;
}

std::vector<std::int64_t> Node::as_integers() const {
  std::vector<std::int64_t> numbers;
  numbers.reserve(as_sequence().size());
  for (const Node* item : as_sequence()) numbers.push_back(item->as_integer());
  return numbers;
}

}  // namespace tensorctl::pickle
