// Transactions on a store in memory, where a whole set is replaced at once.
#pragma once

#include <deque>

#include "io/memory/memory_store.h"
#include "io/transaction.h"

namespace tensorctl {

class MemoryTransaction final : public Transaction {
 public:
  MemoryTransaction(std::shared_ptr<const MemoryStore> store, TransactionOptions options)
      : Transaction(options), store_(std::move(store)) {}

  [[nodiscard]] Location at(Key key) const override { return store_->at(std::move(key)); }
  Sink& create(const Key& target) override;
  void create_folder(const Key& /*folder*/) override {}
  Sink& restart_entry() override;
  bool finish_entry() override { return !files_.empty(); }
  [[nodiscard]] std::optional<Location> preview() override;
  void commit() override;
  [[nodiscard]] std::vector<Key> targets() const override;
  [[nodiscard]] std::uint64_t bytes_written() const override;

 private:
  struct Staged final : Sink {
    void write(Bytes bytes) override { content->insert(content->end(), bytes.begin(), bytes.end()); }

    Key target;
    std::shared_ptr<std::vector<std::byte>> content = std::make_shared<std::vector<std::byte>>();
  };

  void apply_to(const MemoryStore& store) const;

  std::shared_ptr<const MemoryStore> store_;
  std::deque<Staged> files_;
};

}  // namespace tensorctl
