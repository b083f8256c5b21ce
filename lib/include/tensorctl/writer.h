// Writing .tckpt files.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tensorctl/checkpoint.h"
#include "tensorctl/save_options.h"
#include "tensorctl/sink.h"

namespace tensorctl {

/// Writes a .tckpt file in one pass. Until commit() the target is untouched, and a writer that is destroyed or that
/// throws from flush() or commit() leaves nothing behind and cannot be used further. Not thread-safe.
class Writer {
 public:
  /// Throws Error: invalid_argument, exists, not_found, io.
  explicit Writer(const std::filesystem::path& path, const SaveOptions& options = {});
  /// `sink` must outlive the writer. A base is named relative to `final_path`, or else to the working directory.
  explicit Writer(Sink& sink, const SaveOptions& options = {}, const std::filesystem::path& final_path = {});
  Writer(Writer&& other) noexcept;
  Writer& operator=(Writer&& other) noexcept;
  ~Writer();

  /// Retains the tensor's storage, which must stay unchanged until the next flush.
  /// Throws Error: invalid_argument (the name is taken), and what validate() throws.
  void add(Tensor tensor);
  /// Writes and releases what was added, so that a model need not fit in memory. Sharing and equal bytes are found
  /// among the tensors of one flush.
  void flush();

  void set_graph(const Graph& graph);
  void set_metadata(const Value& metadata);
  void set_residue(const Residue& residue);

  /// Flushes, writes the index, and puts the file in place atomically.
  SaveReport commit();

 private:
  friend SaveReport save(const Checkpoint& checkpoint, const std::filesystem::path& path, const SaveOptions& options);
  friend SaveReport save(const Checkpoint& checkpoint, Sink& sink, const SaveOptions& options,
                         const std::filesystem::path& final_path);

  class State;
  std::unique_ptr<State> state_;
};

/// Writes a whole checkpoint as .tckpt. The target keeps its old content unless this succeeds.
SaveReport save(const Checkpoint& checkpoint, const std::filesystem::path& path, const SaveOptions& options = {});
SaveReport save(const Checkpoint& checkpoint, Sink& sink, const SaveOptions& options = {},
                const std::filesystem::path& final_path = {});

}  // namespace tensorctl
