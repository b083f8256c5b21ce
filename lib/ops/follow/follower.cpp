// Reads a step with the weights as its base, and turns the differences into patches.
#include "tensorctl/follower.h"

#include <algorithm>
#include <map>

#include "codec/checksum.h"
#include "core/buffer.h"
#include "core/fail.h"
#include "numeric/numbers.h"
#include "ops/follow/held_base.h"
#include "ops/follow/patch.h"
#include "pipeline/scan.h"
#include "pipeline/workers.h"
#include "tensorctl/content.h"
#include "tensorctl/load.h"

namespace tensorctl {

class Follower::State {
 public:
  State(std::vector<Tensor> weights, FollowOptions options) : options_(std::move(options)) {
    std::map<std::pair<const Storage*, std::uint64_t>, std::size_t> group_at;
    for (std::size_t index = 0; index < weights.size(); ++index) {
      Tensor& weight = weights[index];
      if (weight.sparse || !weight.is_contiguous() || weight.conjugate || weight.negate ||
          !info(weight.dtype).is_addressable())
        fail(ErrorCode::invalid_argument, "{} is not a dense and row-major tensor", quote(weight.name));
      weight.name.insert(0, options_.prefix);
      const Tensor& added = held_.add(std::move(weight), no_limits);
      if (added.element_count() == 0) continue;
      const auto [group, is_new] = group_at.try_emplace({added.storage.get(), added.byte_offset}, groups_.size());
      if (!is_new && added.is_same_view(first_of(group->second))) {
        groups_[group->second].push_back(index);
      } else {
        groups_.push_back({index});
      }
    }
  }

  FollowReport prepare(const std::filesystem::path& path, bool will_check) {
    prepared_.reset();
    HeldBase base(held_, ways_back_);
    LoadOptions load_options = options_.load;
    load_options.base_supplier = &base;
    const Checkpoint step = load(path, load_options);
    std::vector<ScanItem> items;
    for (std::size_t group = 0; group < groups_.size(); ++group) {
      const Tensor source = in_file(path.string(), [&] { return source_of(group, step); });
      items.push_back({first_of(group).name, {content_of(source)}, {content_of(first_of(group))}});
    }

    fetch_if_small(step, items);
    Prepared prepared;
    std::vector<bool> has_changed(groups_.size());
    scan(
        items, {.threads = options_.threads},
        [&](const Piece& piece) {
          return Change{piece.item, piece.index * chunk_bytes, piece.first.size(),
                        will_check ? checksum(piece.second) : 0, Patch(piece.second, piece.first)};
        },
        [&](const Piece& piece, Change& change) {
          if (!change.patch.is_empty()) has_changed[piece.item] = true;
          prepared.changes.push_back(std::move(change));
        });
    prepared.ways_back = base.take_ways_back();
    prepared_ = std::move(prepared);

    FollowReport report{.base_bytes_held = base.bytes_held(), .base_bytes_read = base.bytes_read()};
    for (std::size_t group = 0; group < groups_.size(); ++group) {
      for (const std::size_t index : groups_[group]) {
        if (has_changed[group]) report.changed.push_back(held_.tensors()[index].name.substr(options_.prefix.size()));
      }
    }
    return report;
  }

  void apply(TransferTarget& target, bool checks) {
    if (!prepared_) fail(ErrorCode::invalid_argument, "no step is prepared");
    Prepared prepared = *std::exchange(prepared_, std::nullopt);
    const Workers workers(thread_count(options_.threads));
    workers.for_each(checks ? prepared.changes.size() : 0, [&](std::size_t index) {
      const Change& change = prepared.changes[index];
      Scratch scratch;
      if (checksum(held_bytes(change, scratch)) != change.old_checksum) {
        fail(ErrorCode::invalid_argument, "{} has changed since the step was prepared; prepare it again",
             quote(first_of(change.group).name));
      }
    });
    workers.for_each(prepared.changes.size(), [&](std::size_t index) { write(prepared.changes[index], target); });
    ways_back_ = std::move(prepared.ways_back);
  }

 private:
  struct Change {
    std::size_t group;
    std::uint64_t offset;
    std::size_t byte_size;
    std::uint64_t old_checksum;
    Patch patch;
  };
  struct Prepared {
    std::vector<Change> changes;
    WaysBack ways_back;
  };

  [[nodiscard]] const Tensor& first_of(std::size_t group) const { return held_.tensors()[groups_[group].front()]; }

  /// A scan looks ahead by decoded bytes, which for small deltas would mean many small requests in a row.
  static void fetch_if_small(const Checkpoint& step, std::span<const ScanItem> items) {
    constexpr std::uint64_t most_bytes = 128 << 20;
    std::uint64_t stored_bytes = 0;
    for (const SourceFile& file : step.origin.files) stored_bytes += file.byte_size;
    if (stored_bytes > most_bytes) return;
    for (const ScanItem& item : items) item.first.bytes->will_read(0, item.first.bytes->size());
  }

  [[noreturn]] void fail_for_missing(const std::string& name, const Checkpoint& step) const {
    const std::string own = name.substr(options_.prefix.size());
    for (const Tensor& other : step.tensors()) {
      if (other.name == own || other.name.ends_with("." + own))
        fail(ErrorCode::not_found, "there is no tensor {}, but there is {}; select the key above it", quote(name),
             quote(other.name));
    }
    fail(ErrorCode::not_found, "there is no tensor {}", quote(name));
  }

  /// Some formats keep only one name of a tied weight.
  [[nodiscard]] Tensor source_of(std::size_t group, const Checkpoint& step) const {
    const Tensor& weight = first_of(group);
    const Tensor* found = nullptr;
    for (const std::size_t index : groups_[group])
      found = found != nullptr ? found : step.find(held_.tensors()[index].name);
    if (found == nullptr) fail_for_missing(weight.name, step);
    const Tensor& source = *found;
    const bool can_cast = is_cast_target(source.dtype) && is_cast_target(weight.dtype);
    if (source.shape != weight.shape || (source.dtype != weight.dtype && !can_cast)) {
      fail(ErrorCode::invalid_argument, "{} is {} {} here, and {} {} in memory", quote(source.name),
           to_string(source.dtype), shape_text(source.shape), to_string(weight.dtype), shape_text(weight.shape));
    }
    return source.dtype == weight.dtype ? source : cast(source, weight.dtype);
  }

  [[nodiscard]] Bytes held_bytes(const Change& change, Scratch& scratch) const {
    const Tensor& weight = first_of(change.group);
    return scratch.fetch(*weight.storage, weight.byte_offset + change.offset, change.byte_size);
  }

  void write(const Change& change, TransferTarget& target) const {
    if (change.patch.is_empty()) return;
    Scratch scratch;
    const Bytes before = change.patch.is_whole() ? Bytes() : held_bytes(change, scratch);
    const std::size_t index = groups_[change.group].front();
    const MutableBytes piece = target.buffer_for(index, change.offset, change.byte_size);
    if (before.data() != piece.data()) std::copy(before.begin(), before.end(), piece.begin());
    change.patch.write_to(piece);
    target.take(index, change.offset, piece);
  }

  FollowOptions options_;
  /// Under their names in the checkpoints.
  Checkpoint held_;
  /// The positions of the weights that are tied to each other.
  std::vector<std::vector<std::size_t>> groups_;
  WaysBack ways_back_;
  std::optional<Prepared> prepared_;
};

Follower::Follower(std::vector<Tensor> weights, FollowOptions options)
    : state_(std::make_unique<State>(std::move(weights), std::move(options))) {}
Follower::Follower(Follower&&) noexcept = default;
Follower& Follower::operator=(Follower&&) noexcept = default;
Follower::~Follower() = default;

FollowReport Follower::prepare(const std::filesystem::path& step) { return state_->prepare(step, true); }

void Follower::apply(TransferTarget& target) { state_->apply(target, true); }

FollowReport Follower::update(const std::filesystem::path& step, TransferTarget& target) {
  FollowReport report = state_->prepare(step, false);
  state_->apply(target, false);
  return report;
}

}  // namespace tensorctl
