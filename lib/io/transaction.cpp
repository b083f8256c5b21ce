// What the transactions of all stores have in common.
#include "io/transaction.h"

#include <set>

#include "core/fail.h"

namespace tensorctl {
namespace {

bool is_taken(const Location& target) {
  const FileKind kind = target.stat_entry().kind;
  return kind != FileKind::missing && kind != FileKind::unknown && !is_stream(target);
}

}  // namespace

Location Transaction::entry() const {
  std::vector<Key> all = targets();
  return all.empty() ? Location() : at(std::move(all.back()));
}

std::vector<std::string> Transaction::removals() const {
  std::set<Key> seen;
  for (const Key& target : targets()) seen.insert(target.lexically_normal());
  std::vector<std::string> removed;
  for (const Key& stale : stale_) {
    if (seen.insert(stale.lexically_normal()).second && is_taken(at(stale))) removed.push_back(at(stale).label());
  }
  return removed;
}

std::vector<Location> Transaction::old_files() const {
  std::set<Key> keys(stale_.begin(), stale_.end());
  for (Key& target : options_.overwrite ? targets() : std::vector<Key>()) keys.insert(std::move(target));
  std::vector<Location> old;
  for (const Key& key : keys) {
    if (is_taken(at(key))) old.push_back(at(key));
  }
  return old;
}

void fail_exists(const Location& target) {
  Error error(ErrorCode::exists, "the output already exists");
  error.add_file(target.label());
  throw std::move(error.set_remedy(Remedy::replace));
}

void require_absent(const Location& target) {
  if (is_taken(target)) fail_exists(target);
}

}  // namespace tensorctl
