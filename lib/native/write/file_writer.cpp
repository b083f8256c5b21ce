// Takes tensors through the storage manager into streams, and ends the file with their manifest.
#include "native/write/file_writer.h"

#include <algorithm>
#include <utility>

#include "core/checked.h"
#include "io/read_hints.h"
#include "native/read/manifest_decoder.h"
#include "native/read/manifest_values.h"
#include "native/write/safe_commit.h"

namespace tensorctl::native {
namespace {

/// Ends every name under which a native file stands for its folder.
constexpr std::string_view folder_entry_ending = "model.tckpt";

/// Applies the reader's own counts. Whatever they count takes a byte at least, so a short manifest needs no look.
void require_default_limits(std::string_view manifest) {
  constexpr Limits limits;
  if (manifest.size() <= std::min(limits.max_values, limits.max_tensors)) return;
  try {
    static_cast<void>(decode_graphs(split_manifest(manifest, limits).graphs, limits));
  } catch (const Error& error) {
    fail(error.code(), "the file would not load, so it is not saved: {}", error.detail());
  }
}

}  // namespace

FileWriter::FileWriter(const Location& place, Sink* sink, const SaveOptions& options, const Opener& opener)
    : opener_(opener),
      threads_(options.threads),
      narrower_(options),
      base_(options.base, place, opener),
      transaction_(sink != nullptr ? nullptr
                                   : place.store()->begin({.overwrite = options.overwrite, .sync = options.sync})),
      streams_(sink != nullptr ? *sink : transaction_->create(place.key()), options.compression, base_,
               options.threads) {}

void FileWriter::add(Tensor tensor) {
  validate(tensor);
  if (!names_.insert(tensor.name).second)
    fail(ErrorCode::invalid_argument, "duplicate tensor name {}", quote(tensor.name));
  add_unique(std::move(tensor));
}

SaveReport FileWriter::write_whole(const Checkpoint& checkpoint) {
  if (checkpoint.graph) manifest_.set_graph(*checkpoint.graph);
  manifest_.set_metadata(checkpoint.metadata);
  manifest_.set_residue(checkpoint.residue);
  storages_.reserve(checkpoint.tensors().size());
  for (const Tensor& tensor : checkpoint.tensors()) {
    validate(tensor);
    add_unique(tensor);
  }
  return commit(&checkpoint.origin);
}

void FileWriter::add_unique(Tensor tensor) {
  ++tensor_count_;
  if (!tensor.sparse) {
    storages_.add(std::move(tensor));
    sparse_of_added_.emplace_back();
    return;
  }
  const Sparse& parts = *tensor.sparse;
  storages_.add(parts.values.tied_as(tensor.name));
  storages_.add(parts.indices.tied_as(tensor.name));
  if (parts.starts) storages_.add(parts.starts->tied_as(tensor.name));
  sparse_of_added_.push_back(std::make_unique<Tensor>(std::move(tensor)));
}

void FileWriter::flush() {
  std::vector<std::optional<Narrowing>> narrowings;
  const StoragePlan plan = [&] {
    const FirstLook look;
    return storages_.flush(
        {.threads = threads_, .encode = [&](StoragePlan& draft) { narrowings = narrower_.narrow(draft); }});
  }();
  streams_.write(plan, narrowings);

  std::size_t next = 0;
  for (const std::unique_ptr<Tensor>& sparse : std::exchange(sparse_of_added_, {})) {
    if (!sparse) {
      manifest_.add_tensor(plan.tensors[next], {.own = plan.storage_ids[next]});
      ++next;
      continue;
    }
    auto parts = std::make_shared<Sparse>(*sparse->sparse);
    TensorStorages ids;
    const auto take = [&](Tensor& part, std::optional<StorageId>& id) {
      part = plan.tensors[next];
      id = plan.storage_ids[next++];
    };
    take(parts->values, ids.values);
    take(parts->indices, ids.indices);
    if (parts->starts) take(*parts->starts, ids.starts);
    sparse->sparse = std::move(parts);
    manifest_.add_tensor(*sparse, ids);
  }
}

SaveReport FileWriter::commit(const Origin* input) {
  flush();
  const std::string encoded = manifest_.encode(streams_.layout());
  require_default_limits(encoded);
  streams_.finish(as_bytes(encoded));
  SaveReport report{.tensors = tensor_count_, .file_bytes = streams_.position()};
  narrower_.fill_in(report);
  report.base = streams_.layout().base;
  if (report.base.empty()) report.why_standalone = base_.why_unused();
  if (!transaction_) return report;
  SafeCommit{.opener = opener_,
             .threads = threads_,
             .input = input,
             .base = base_.pinned(),
             .may_take_over_folder = transaction_->entry().name().ends_with(folder_entry_ending)}
      .run(*transaction_, report);
  return report;
}

}  // namespace tensorctl::native
