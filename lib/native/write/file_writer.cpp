#include <unordered_set>

#include "core/checked.h"
#include "io/local/write/local_transaction.h"
#include "native/read/manifest_decoder.h"
#include "native/read/manifest_values.h"
#include "native/write/manifest_encoder.h"
#include "native/write/narrower.h"
#include "native/write/safe_commit.h"
#include "native/write/stream_writer.h"
#include "tensorctl/writer.h"

namespace tensorctl {
namespace {

/// Ends every name under which a native file stands for its folder.
constexpr std::string_view folder_entry_ending = "model.tckpt";

/// Applies the reader's own counts. Whatever they count takes a byte at least, so a short manifest needs no look.
void require_default_limits(std::string_view manifest) {
  constexpr Limits limits;
  if (manifest.size() <= std::min(limits.max_values, limits.max_tensors)) return;
  try {
    static_cast<void>(native::decode_graphs(native::split_manifest(manifest, limits).graphs, limits));
  } catch (const Error& error) {
    fail(error.code(), "the file would not load, so it is not saved: {}", error.detail());
  }
}

}  // namespace

class Writer::State {
 public:
  State(const std::filesystem::path& path, Sink* sink, const SaveOptions& options)
      : threads_(options.threads),
        narrower_(options),
        base_(options.base, path, load),
        transaction_({.overwrite = options.overwrite, .sync = options.sync}),
        streams_(sink != nullptr ? *sink : transaction_.create(path), options.compression, base_, options.threads) {}

  /// A failure may have left half a chunk in the file, so nothing can follow it.
  static State& of(const std::unique_ptr<State>& state) {
    if (!state) fail(ErrorCode::invalid_argument, "this writer has been committed, or has failed");
    return *state;
  }

  void add(Tensor tensor) {
    validate(tensor);
    if (!names_.insert(tensor.name).second)
      fail(ErrorCode::invalid_argument, "duplicate tensor name {}", quote(tensor.name));
    add_unique(std::move(tensor));
  }

  /// A checkpoint's names are known to be distinct, which saves a copy and a lookup of each.
  SaveReport write_whole(const Checkpoint& checkpoint) {
    if (checkpoint.graph) manifest.set_graph(*checkpoint.graph);
    manifest.set_metadata(checkpoint.metadata);
    manifest.set_residue(checkpoint.residue);
    storages_.reserve(checkpoint.tensors().size());
    for (const Tensor& tensor : checkpoint.tensors()) {
      validate(tensor);
      add_unique(tensor);
    }
    return commit(&checkpoint.origin);
  }

  void add_unique(Tensor tensor) {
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

  void flush() {
    std::vector<std::optional<native::Narrowing>> narrowings;
    const StoragePlan plan = storages_.flush(
        {.threads = threads_, .encode = [&](StoragePlan& draft) { narrowings = narrower_.narrow(draft); }});
    streams_.write(plan, narrowings);

    std::size_t next = 0;
    for (const std::unique_ptr<Tensor>& sparse : std::exchange(sparse_of_added_, {})) {
      if (!sparse) {
        manifest.add_tensor(plan.tensors[next], {.own = plan.storage_ids[next]});
        ++next;
        continue;
      }
      auto parts = std::make_shared<Sparse>(*sparse->sparse);
      native::TensorStorages ids;
      const auto take = [&](Tensor& part, std::optional<StorageId>& id) {
        part = plan.tensors[next];
        id = plan.storage_ids[next++];
      };
      take(parts->values, ids.values);
      take(parts->indices, ids.indices);
      if (parts->starts) take(*parts->starts, ids.starts);
      sparse->sparse = std::move(parts);
      manifest.add_tensor(*sparse, ids);
    }
  }

  SaveReport commit(const Origin* input = nullptr) {
    flush();
    const std::string encoded = manifest.encode(streams_.layout());
    require_default_limits(encoded);
    streams_.finish(as_bytes(encoded));
    SaveReport report{.tensors = tensor_count_, .file_bytes = streams_.position()};
    narrower_.fill_in(report);
    report.base = streams_.layout().base;
    if (report.base.empty()) report.why_standalone = base_.why_unused();
    native::SafeCommit{.open = load,
                       .threads = threads_,
                       .input = input,
                       .base = base_.pinned(),
                       .may_take_over_folder = transaction_.entry().native().ends_with(folder_entry_ending)}
        .run(transaction_, report);
    return report;
  }

  native::ManifestEncoder manifest;

 private:
  unsigned threads_;
  native::Narrower narrower_;
  native::BaseWriter base_;
  Transaction transaction_;
  native::StreamWriter streams_;
  StorageManager storages_;
  std::unordered_set<std::string> names_;
  std::uint64_t tensor_count_ = 0;
  /// For each tensor since the last flush: itself if the storage manager only has its parts, else null.
  std::vector<std::unique_ptr<Tensor>> sparse_of_added_;
};

Writer::Writer(const std::filesystem::path& path, const SaveOptions& options)
    : state_(std::make_unique<State>(path, nullptr, options)) {}
Writer::Writer(Sink& sink, const SaveOptions& options, const std::filesystem::path& final_path)
    : state_(std::make_unique<State>(final_path, &sink, options)) {}
Writer::Writer(Writer&&) noexcept = default;
Writer& Writer::operator=(Writer&&) noexcept = default;
Writer::~Writer() = default;

void Writer::add(Tensor tensor) { State::of(state_).add(std::move(tensor)); }
void Writer::set_graph(const Graph& graph) { State::of(state_).manifest.set_graph(graph); }
void Writer::set_metadata(const Value& metadata) { State::of(state_).manifest.set_metadata(metadata); }
void Writer::set_residue(const Residue& residue) { State::of(state_).manifest.set_residue(residue); }

void Writer::flush() {
  std::unique_ptr<State> state = std::move(state_);
  State::of(state).flush();
  state_ = std::move(state);
}

SaveReport Writer::commit() {
  const std::unique_ptr<State> state = std::move(state_);
  return State::of(state).commit();
}

SaveReport save(const Checkpoint& checkpoint, const std::filesystem::path& path, const SaveOptions& options) {
  return Writer::State(path, nullptr, options).write_whole(checkpoint);
}

SaveReport save(const Checkpoint& checkpoint, Sink& sink, const SaveOptions& options,
                const std::filesystem::path& final_path) {
  return Writer::State(final_path, &sink, options).write_whole(checkpoint);
}

}  // namespace tensorctl
