// A checkpoint, and where it came from.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensorctl/graph.h"
#include "tensorctl/limits.h"
#include "tensorctl/tensor.h"
#include "tensorctl/value.h"

namespace tensorctl {

class Store;
struct ModelFolder;

/// One of the files that a checkpoint was read from.
struct SourceFile {
  std::string path{};
  std::uint64_t byte_size = 0;
  /// False where damage to the values cannot be detected.
  bool has_checksums = false;
  /// Checks the bytes that opening and reading the tensors left unchecked. May be empty. Throws Error.
  std::function<void()> check_remainder{};
  /// What `path` lies in, for the library's own use. Null means the local disk.
  std::shared_ptr<const Store> store{};
};

/// A checkpoint that an incremental one is stored against.
struct BaseLink {
  /// Where it was looked for.
  std::string path{};
  /// Empty where it did not open. The tensors that need it then fail when they are read.
  std::string format{};
  /// All of its files.
  std::vector<std::string> files{};
  /// Of those together.
  std::uint64_t byte_size = 0;
  /// As in SourceFile.
  std::shared_ptr<const Store> store{};
};

/// A tensor that salvaging could not save.
struct LostTensor {
  std::string name{};
  /// One printable line.
  std::string reason{};
};

/// Data in the input that is neither a tensor nor metadata of the checkpoint, such as a storage record that nothing
/// refers to, or a second object after the first. No verdict covers it: it is a loss in a conversion, and keeps a diff
/// from being equal and a verification from being ok.
struct Unread {
  /// The file that holds it.
  std::string file{};
  /// One printable line: what it is, and why it was not read.
  std::string detail{};
  /// 0 where that is not known.
  std::uint64_t byte_size = 0;
};

/// A change to a model's config.json.
struct ConfigEdit {
  /// The keys that lead to it.
  std::vector<std::string> path{};
  /// Nothing removes the key.
  std::optional<Value> value{};
};

/// Where a checkpoint came from. Empty for one that was built in memory.
struct Origin {
  std::string format{};
  std::vector<SourceFile> files{};
  /// The model folder, where a folder or a shard index was opened.
  std::string folder{};
  /// Its base, the base of that, and so on.
  std::vector<BaseLink> bases{};
  /// The Python classes and functions that the file names. Nothing is ever imported or called.
  std::vector<std::string> globals{};
  /// The tensors that select() took out.
  std::vector<std::string> left_out{};
  /// Printable lines on whatever the reader found odd. Data that it skipped is in `unread`.
  std::vector<std::string> notes{};
  /// The tensors that LoadOptions::salvage left out.
  std::vector<LostTensor> lost{};
  /// Those that it was loaded with. Operations hold it to their max_expansion.
  Limits limits = no_limits;
  /// Everything in the files that holds data and was not read.
  std::vector<Unread> unread{};
  /// Printable lines on why the values may not be what the user wants. convert() passes them on, and is refused under
  /// `strict`.
  std::vector<std::string> warnings{};
  /// The config.json of `folder`. Null where there is none, or where it is no JSON.
  std::shared_ptr<const Value> config{};
  /// What convert() changes in the config.json that it writes, so that it stays true.
  std::vector<ConfigEdit> config_edits{};
  /// How operations reach the folder's other parts, for the library's own use.
  std::shared_ptr<const ModelFolder> model_folder{};
  /// The files of `folder` that no longer describe these weights, by name. convert() does not copy them.
  std::vector<std::string> obsolete_companions{};
  /// Files from elsewhere that convert() copies in the place of the companions of the same names.
  std::vector<SourceFile> new_companions{};
};

/// Tensors, a graph and metadata, in any format. A loaded checkpoint is lazy: it has read the index and no weights.
/// Its tensors keep their files open, and stay valid after it is destroyed. Const methods are thread-safe.
class Checkpoint {
 public:
  std::optional<Graph> graph;
  Value metadata;
  Residue residue;
  Origin origin;

  /// Appends a tensor. The reference is valid until the next add().
  /// Throws Error: invalid_argument (the name is taken), and what validate() throws.
  const Tensor& add(Tensor tensor, const Limits& limits = {});
  /// As add(), but a name that is taken gets a suffix ("#2"), and is kept as the tensor's original_name.
  const Tensor& add_with_unique_name(Tensor tensor, const Limits& limits = {});
  void reserve(std::size_t tensor_count);

  /// In the order they were added.
  [[nodiscard]] std::span<const Tensor> tensors() const { return tensors_; }
  /// In constant time. Null if there is no such tensor.
  [[nodiscard]] const Tensor* find(std::string_view name) const;
  /// Throws Error: not_found.
  [[nodiscard]] const Tensor& at(std::string_view name) const;

  /// The storage id of each tensor, in the order of tensors(): equal where they share memory, and empty where there
  /// are no bytes. A sparse tensor has the id of its values.
  [[nodiscard]] std::vector<std::optional<StorageId>> storage_ids() const;

  /// Removes all tensors and returns them, so that they can be changed and added again.
  [[nodiscard]] std::vector<Tensor> take_tensors();
  /// Gives the tensor at `index` another storage of the same size. Throws Error: invalid_argument.
  void replace_storage(std::size_t index, StoragePtr storage);

 private:
  [[nodiscard]] std::size_t slot_of(std::string_view name) const;
  void rebuild_index(std::size_t tensor_count);

  std::vector<Tensor> tensors_;
  // An open-addressed table of positions plus one, so that names are neither copied nor allocated twice.
  std::vector<std::uint32_t> index_;
};

}  // namespace tensorctl
