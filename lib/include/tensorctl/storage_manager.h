// Finds which tensors share memory or bytes, and gives each storage an id.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tensorctl/tensor.h"

namespace tensorctl {

/// One distinct buffer, as it will be saved.
struct PlannedStorage {
  StorageId id = 0;
  /// Only the part that tensors view.
  StoragePtr bytes{};
  /// The positions in StoragePlan::tensors of the tensors on it, ascending.
  std::vector<std::size_t> users{};
  /// An earlier storage of the plan that has the same bytes. The two are stored once but are not tied.
  std::optional<StorageId> same_bytes_as{};
};

struct StoragePlan {
  /// In order of first use, with consecutive ids.
  std::vector<PlannedStorage> storages{};
  /// The tensors in the order they were added, now as views of the planned storages.
  std::vector<Tensor> tensors{};
  /// The storage of each of those tensors; empty where it has no elements.
  std::vector<std::optional<StorageId>> storage_ids{};
};

struct PlanOptions {
  /// Fill in same_bytes_as, which reads the start of each storage that has the size of another.
  bool find_equal_bytes = true;
  /// 0 means all cores.
  unsigned threads = 0;
  /// Runs before equal bytes are looked for, and may replace the `bytes` of any storage with their encoded form.
  std::function<void(StoragePlan&)> encode{};
};

/// Gives each distinct buffer an id, and plans how to store its bytes once. Tensors share a buffer when they hold the
/// same Storage, or borrow memory that overlaps. Ids depend only on the order of the calls, never on addresses.
/// Not thread-safe.
class StorageManager {
 public:
  struct Registration {
    /// Empty for a tensor without elements, which has no bytes to store.
    std::optional<StorageId> id{};
    /// True if an earlier tensor already brought this buffer.
    bool is_reference = false;
  };

  StorageManager();
  StorageManager(StorageManager&& other) noexcept;
  StorageManager& operator=(StorageManager&& other) noexcept;
  ~StorageManager();

  /// Retains the tensor's storage until the next flush. The id is final, with one exception: when borrowed memory
  /// joins buffers that were apart so far, they take the lowest of their ids, and the flush closes the gap.
  /// A sparse tensor is added part by part. Throws Error: invalid_argument, and what validate() throws.
  Registration add(Tensor tensor);
  /// Makes room for this many tensors until the next flush.
  void reserve(std::size_t tensor_count);

  /// Plans and releases everything added since the last flush. Memory may be reused after a flush, so a buffer that
  /// is added again afterwards gets a new id. Throws what reading a storage throws.
  [[nodiscard]] StoragePlan flush(const PlanOptions& options = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tensorctl
