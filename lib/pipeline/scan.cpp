// Cuts items into pieces, announces and reads them, and batches the small ones.
#include "pipeline/scan.h"

#include <algorithm>

#include "core/buffer.h"
#include "core/checked.h"
#include "pipeline/pipeline.h"
#include "pipeline/read_window.h"
#include "tensorctl/progress.h"

namespace tensorctl {
namespace {

// Small pieces travel together, so that a job is worth handing to a thread.
constexpr std::size_t most_pieces_in_batch = 256;
// How far the announced ranges run ahead of the reads. A far store may hold this much in memory.
constexpr std::uint64_t read_ahead_bytes = std::uint64_t{128} << 20;
// Pieces that are announced together can be joined into one request.
constexpr std::uint64_t announced_at_once_bytes = 8 << 20;
constexpr std::uint64_t piece_alignment = 64;

std::uint64_t piece_size(const ScanInput& input, std::uint64_t index) {
  return input.bytes ? std::min(input.step, input.bytes->size() - index * input.step) : 0;
}

std::uint64_t size_of(const ScanInput& input) { return input.bytes ? input.bytes->size() : 0; }

std::uint64_t padded(std::uint64_t byte_size) { return byte_size + gap_to_multiple(byte_size, piece_alignment); }

bool is_sequential(const ScanInput& input) { return input.bytes && input.bytes->is_sequential(); }

class Scan {
 public:
  Scan(std::span<const ScanItem> items, const ScanOptions& options, const scan_detail::Stage& work,
       const scan_detail::Stage& finish)
      : items_(items), options_(options), work_(work), finish_(finish), has_failed_(items.size()) {}

  void run() {
    const unsigned threads = is_worth_threads() ? thread_count(options_.threads) : 1;
    // A storage may scan while it is read, and those bytes are not part of this pass.
    const ProgressObserver silence(nullptr);
    if (observe_ != nullptr) {
      for (const ScanItem& item : items_) progress_.total_bytes += size_of(item.first) + size_of(item.second);
      (*observe_)(progress_);
    }
    batches_.resize(pipeline_slots(threads));
    run_pipeline(threads, {.start = [&](std::size_t slot) { return start(batches_[slot]); },
                           .work = [&](std::size_t slot) { work(slot); },
                           .finish = [&](std::size_t slot) { finish(slot); }});
    if (options_.confirms_reads) confirm();
  }

 private:
  struct Task {
    Piece piece;
    std::optional<Error> error;
  };

  struct Batch {
    std::vector<Task> tasks;
    Buffer memory;
    bool is_read = false;
  };

  [[nodiscard]] std::uint64_t input_bytes(const Piece& piece) const {
    const ScanItem& item = items_[piece.item];
    return padded(piece_size(item.first, piece.index)) + padded(piece_size(item.second, piece.index));
  }

  [[nodiscard]] bool is_worth_threads() const {
    if (items_.size() > most_pieces_in_batch) return true;
    std::uint64_t total = 0;
    for (const ScanItem& item : items_) total += std::min(item.first.bytes->size(), 2 * chunk_bytes);
    return total > chunk_bytes;
  }

  static bool ends_item(const Piece& piece, const ScanInput& first) {
    return first.bytes->size() - piece.index * first.step <= first.step;
  }

  static Piece piece_after(const Piece& piece) {
    return piece.is_last ? Piece{.item = piece.item + 1} : Piece{.item = piece.item, .index = piece.index + 1};
  }

  /// Tells the storages of the pieces that come next, as far as the budget goes.
  void announce() {
    if (announced_bytes_ + announced_at_once_bytes > started_bytes_ + read_ahead_bytes) return;
    while (unannounced_.item < items_.size() && announced_bytes_ < started_bytes_ + read_ahead_bytes) {
      const ScanItem& item = items_[unannounced_.item];
      for (const ScanInput* input : {&item.first, &item.second}) {
        const std::uint64_t byte_size = piece_size(*input, unannounced_.index);
        if (byte_size != 0) input->bytes->will_read(unannounced_.index * input->step, byte_size);
        announced_bytes_ += padded(byte_size);
      }
      unannounced_.is_last = ends_item(unannounced_, item.first);
      unannounced_ = piece_after(unannounced_);
    }
  }

  bool start(Batch& batch) {
    announce();
    batch.tasks.clear();
    batch.is_read = false;
    std::uint64_t total = 0;
    bool needs_order = false;
    while (next_.item < items_.size() && batch.tasks.size() < most_pieces_in_batch) {
      const ScanItem& item = items_[next_.item];
      if (!batch.tasks.empty() && total + input_bytes(next_) > chunk_bytes) break;
      total += input_bytes(next_);
      needs_order = needs_order || is_sequential(item.first) || is_sequential(item.second);
      next_.is_last = ends_item(next_, item.first);
      batch.tasks.push_back({.piece = next_});
      next_ = piece_after(next_);
    }
    started_bytes_ += total;
    batch.memory.resize(std::max(total, chunk_bytes) * (options_.wants_output ? 2 : 1));
    if (needs_order) read(batch);
    return !batch.tasks.empty();
  }

  void read(Batch& batch) const {
    const ReadWindow window;
    MutableBytes free = batch.memory.bytes();
    const auto take = [&](std::uint64_t byte_size) {
      const MutableBytes taken = free.first(byte_size);
      free = free.subspan(padded(byte_size));
      return taken;
    };
    const auto fetch = [&](const ScanInput& input, std::uint64_t index) -> Bytes {
      if (!input.bytes) return {};
      const std::uint64_t byte_size = piece_size(input, index);
      if (const std::optional<Bytes> mapped = input.bytes->find_mapped(index * input.step, byte_size)) return *mapped;
      const MutableBytes into = take(byte_size);
      input.bytes->read(index * input.step, into);
      return into;
    };
    for (auto& [piece, error] : batch.tasks) {
      try {
        piece.first = fetch(items_[piece.item].first, piece.index);
        piece.second = fetch(items_[piece.item].second, piece.index);
        if (options_.wants_output) piece.output = take(piece.first.size());
      } catch (const Error& thrown) {
        error = thrown;
      }
    }
    batch.is_read = true;
  }

  void work(std::size_t slot) {
    Batch& batch = batches_[slot];
    if (!batch.is_read) read(batch);
    for (std::size_t index = 0; index < batch.tasks.size(); ++index) {
      const Task& task = batch.tasks[index];
      if (task.error) continue;
      in_tensor(items_[task.piece.item].name, [&] { work_(task.piece, slot * most_pieces_in_batch + index); });
    }
  }

  void finish(std::size_t slot) {
    std::vector<Task>& tasks = batches_[slot].tasks;
    for (std::size_t index = 0; index < tasks.size(); ++index) {
      const Piece& piece = tasks[index].piece;
      if (tasks[index].error) report(piece.item, *tasks[index].error);
      if (!has_failed_[piece.item]) finish_(piece, slot * most_pieces_in_batch + index);
      progress_.done_bytes +=
          piece_size(items_[piece.item].first, piece.index) + piece_size(items_[piece.item].second, piece.index);
      if (!piece.is_last) continue;
      items_[piece.item].first.bytes->release_caches();
      if (items_[piece.item].second.bytes) items_[piece.item].second.bytes->release_caches();
    }
    if (observe_ != nullptr) (*observe_)(progress_);
  }

  // Left until the end, since by then other items have often covered the rest of a shared record.
  void confirm() {
    for (std::size_t index = 0; index < items_.size(); ++index) {
      if (has_failed_[index]) continue;
      try {
        items_[index].first.bytes->confirm_reads();
        if (items_[index].second.bytes) items_[index].second.bytes->confirm_reads();
      } catch (const Error& error) {
        report(index, error);
      }
    }
  }

  void report(std::size_t item, Error error) {
    error.add_tensor(items_[item].name);
    if (!options_.on_error) throw std::move(error);
    if (!has_failed_[item]) options_.on_error(item, error);
    has_failed_[item] = true;
  }

  std::span<const ScanItem> items_;
  const ScanOptions& options_;
  const scan_detail::Stage& work_;
  const scan_detail::Stage& finish_;
  std::vector<Batch> batches_;
  std::vector<bool> has_failed_;
  Piece next_;
  Piece unannounced_;
  std::uint64_t started_bytes_ = 0;
  std::uint64_t announced_bytes_ = 0;
  const ProgressObserver::Callback* observe_ = ProgressObserver::current();
  Progress progress_;
};

}  // namespace

std::size_t scan_detail::result_count(const ScanOptions& options) {
  return pipeline_slots(thread_count(options.threads)) * most_pieces_in_batch;
}

void scan_detail::run(std::span<const ScanItem> items, const ScanOptions& options, const Stage& work,
                      const Stage& finish) {
  Scan(items, options, work, finish).run();
}

void scan(std::span<const ScanItem> items, const ScanOptions& options,
          const std::function<void(const Piece&)>& finish) {
  scan_detail::run(
      items, options, [](const Piece&, std::size_t) {}, [&](const Piece& piece, std::size_t) { finish(piece); });
}

}  // namespace tensorctl
