// Writes one .tckpt file. The public Writer is this, with the catalog to open a base.
#pragma once

#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#include "io/transaction.h"
#include "native/write/manifest_encoder.h"
#include "native/write/narrower.h"
#include "native/write/stream_writer.h"

namespace tensorctl::native {

class FileWriter {
 public:
  /// Without a `sink` it stages `place`, and commit() puts it there. With one, `place` only says where a base is named
  /// from.
  FileWriter(const Location& place, Sink* sink, const SaveOptions& options, const Opener& opener);

  void add(Tensor tensor);
  void flush();
  [[nodiscard]] ManifestEncoder& manifest() { return manifest_; }
  /// `input` is what the tensors were loaded from.
  SaveReport commit(const Origin* input = nullptr);

  /// All of the above for a checkpoint. Its names are known to be distinct, which saves a copy and a lookup of each.
  SaveReport write_whole(const Checkpoint& checkpoint);

 private:
  void add_unique(Tensor tensor);

  const Opener& opener_;
  unsigned threads_;
  ManifestEncoder manifest_;
  Narrower narrower_;
  BaseWriter base_;
  /// Null where the caller gave a sink.
  std::unique_ptr<Transaction> transaction_;
  StreamWriter streams_;
  StorageManager storages_;
  std::unordered_set<std::string> names_;
  std::uint64_t tensor_count_ = 0;
  /// For each tensor since the last flush: itself if the storage manager only has its parts, else null.
  std::vector<std::unique_ptr<Tensor>> sparse_of_added_;
};

}  // namespace tensorctl::native
