// The public way to write .tckpt files: to any store, and against a base in any format.
#include "tensorctl/writer.h"

#include <utility>

#include "catalog/open.h"
#include "core/fail.h"
#include "native/write/file_writer.h"

namespace tensorctl {

class Writer::State : public native::FileWriter {
 public:
  State(const std::filesystem::path& path, Sink* sink, const SaveOptions& options)
      : FileWriter(locate(path), sink, options, catalog_opener) {}

  /// A failure may have left half a chunk in the file, so nothing can follow it.
  static State& of(const std::unique_ptr<State>& state) {
    if (!state) fail(ErrorCode::invalid_argument, "this writer has been committed, or has failed");
    return *state;
  }
};

Writer::Writer(const std::filesystem::path& path, const SaveOptions& options)
    : state_(std::make_unique<State>(path, nullptr, options)) {}
Writer::Writer(Sink& sink, const SaveOptions& options, const std::filesystem::path& final_path)
    : state_(std::make_unique<State>(final_path, &sink, options)) {}
Writer::Writer(Writer&&) noexcept = default;
Writer& Writer::operator=(Writer&&) noexcept = default;
Writer::~Writer() = default;

void Writer::add(Tensor tensor) { State::of(state_).add(std::move(tensor)); }
void Writer::set_graph(const Graph& graph) { State::of(state_).manifest().set_graph(graph); }
void Writer::set_metadata(const Value& metadata) { State::of(state_).manifest().set_metadata(metadata); }
void Writer::set_residue(const Residue& residue) { State::of(state_).manifest().set_residue(residue); }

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
