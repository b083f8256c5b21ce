// Finds the files that need the old output, and makes them stand alone first.
#include "native/write/safe_commit.h"

#include <algorithm>

#include "core/fail.h"
#include "io/read_hints.h"
#include "native/read/reader.h"
#include "native/write/dependents.h"
#include "native/write/file_writer.h"
#include "native/write/standalone.h"

namespace tensorctl::native {
namespace {

class CommitSteps {
 public:
  CommitSteps(const SafeCommit& options, Transaction& transaction, SaveReport& report)
      : options_(options),
        transaction_(transaction),
        report_(report),
        folder_(transaction.entry().folder()),
        base_(report.base.empty() ? nullptr : options.base) {}

  void prepare() {
    const bool must_search = !transaction_.old_files().empty() || hides_a_set();
    if (!must_search && base_ == nullptr) return;
    // From here to the commit, no other writer replaces our base, or adds a file that needs what we replace.
    std::vector<Key> folders;
    const auto add_folder = [&](const Location& folder) {
      if (folder.is_in_store_of(folder_)) folders.push_back(folder.key());
    };
    for (const Location& folder : base_ != nullptr ? base_->folders() : std::vector<Location>()) add_folder(folder);
    std::vector<Dependent> endangered;
    do {
      transaction_.take_turns(folders);
      if (must_search) endangered = find_endangered();
      for (const Dependent& dependent : endangered) add_folder(dependent.file.folder());
    } while (!std::all_of(folders.begin(), folders.end(), [&](const Key& key) { return transaction_.has_turn(key); }));
    if (base_ != nullptr && !transaction_.is_dry_run() && base_->has_changed()) detach_output();
    for (const Dependent& dependent : endangered) look_after(dependent);
  }

 private:
  /// Only a folder of several files is recorded as a base by its own name.
  [[nodiscard]] bool hides_a_set() const {
    try {
      return options_.may_take_over_folder && options_.opener.open(folder_, {}).origin.files.size() > 1;
    } catch (const Error& error) {
      if (is_network_error(error)) throw;
      return false;
    }
  }

  [[nodiscard]] std::vector<Dependent> find_endangered() const {
    FileSet old;
    for (const Location& file : transaction_.old_files()) old.add(file);
    Dependents dependents(options_.opener);
    if (options_.input != nullptr) dependents.follow(*options_.input);
    dependents.follow_files_near(folder_);

    std::map<std::string, bool> is_base_lost;
    std::vector<Dependent> endangered;
    for (const Dependent& dependent : dependents.all()) {
      const auto [verdict, is_new] = is_base_lost.try_emplace(dependent.base.label());
      if (is_new) {
        const std::vector<Location>& files = dependents.files_of(dependent.base);
        verdict->second =
            std::any_of(files.begin(), files.end(), [&](const Location& file) { return old.is_reached_by(file); }) ||
            (options_.may_take_over_folder && is_same_file(dependent.base, folder_));
      }
      if (verdict->second && !is_old_output(dependent.file)) endangered.push_back(dependent);
    }
    return endangered;
  }

  /// By name, since another hard link to an old file stays.
  [[nodiscard]] bool is_old_output(const Location& file) const {
    if (!is_same_file(file.folder(), folder_)) return false;
    const std::vector<Location> old = transaction_.old_files();
    return std::any_of(old.begin(), old.end(), [&](const Location& each) { return each.name() == file.name(); });
  }

  SaveReport write_standalone(const Checkpoint& content, Sink& sink, Compression compression) const {
    return FileWriter({}, &sink, {.compression = compression, .threads = options_.threads}, options_.opener)
        .write_whole(content);
  }

  void detach_output() {
    const std::string label = transaction_.entry().label();
    const std::optional<Location> staged = transaction_.preview();
    if (!staged || !options_.may_rewrite_output) {
      in_file(label, [] { fail(ErrorCode::io, "its base was replaced meanwhile, so nothing was written; try again"); });
      return;
    }
    const Checkpoint written = read_checkpoint(staged->open(), label, {}, {{}, options_.opener, &base_->checkpoint()});
    report_.file_bytes = write_standalone(written, transaction_.restart_entry(), Compression::fast).file_bytes;
    report_.base.clear();
    report_.why_standalone = "the base was replaced while this file was being written";
  }

  /// True where a base is only compressed, flattened or converted in place.
  [[nodiscard]] bool reads_from_output(const Dependent& dependent) const {
    FileSet replaced;
    replaced.add(transaction_.entry());
    // An output with a base of its own could make the chain too long.
    if (transaction_.is_set() || !report_.base.empty() || !replaced.is_reached_by(dependent.base)) return false;
    const std::optional<Location> staged = transaction_.preview();
    if (!staged) return false;
    struct Nowhere final : Sink {
      void write(Bytes /*bytes*/) override {}
    } nowhere;
    try {
      // Each chunk holds a checksum of what it needs from the base, so reading them all is proof.
      const Checkpoint output = options_.opener.open(*staged, {});
      write_standalone(
          read_checkpoint(dependent.file.open(), dependent.file.label(), {}, {{}, options_.opener, &output}), nowhere,
          Compression::none);
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  void rewrite(const Location& file, const Checkpoint& content, const FileStatus& before) const {
    const Location target = file.is_in_store_of(folder_) ? folder_.at(file.key()) : file;
    rewrite_standalone(target, content, before, options_.opener, options_.threads);
  }

  void look_after(const Dependent& dependent) {
    const std::string name = dependent.file.label();
    if (reads_from_output(dependent)) return;
    bool is_chain_broken = false;
    try {
      const FileStatus before = dependent.file.stat();
      const Checkpoint content = open_as_base(options_.opener, dependent.file,
                                              {.moved_base = dependent.is_base_moved ? dependent.base.label() : ""});
      is_chain_broken = !content.origin.bases.empty() && content.origin.bases.back().format.empty();
      if (!transaction_.is_dry_run()) rewrite(dependent.file, content, before);
      report_.made_standalone.push_back(name);
    } catch (const Error& error) {
      // A file that is lost already must not block every later save.
      const bool was_unreadable =
          error.code() == ErrorCode::corrupt || error.code() == ErrorCode::not_found ||
          (error.code() != ErrorCode::io && (is_chain_broken || has_endless_chain(dependent.file)));
      if (was_unreadable) {
        report_.warnings.push_back(text("{} needs the old {}, but was already unreadable, so it is left as it is: {}",
                                        quote(name), quote(dependent.base.label()), printable(error.detail())));
        return;
      }
      in_file(transaction_.entry().label(), [&] {
        fail(error.code(), "nothing was replaced, since {} needs the old {} and could not be made to stand alone: {}",
             quote(name), quote(dependent.base.label()), error.detail());
      });
    }
  }

  const SafeCommit& options_;
  Transaction& transaction_;
  SaveReport& report_;
  Location folder_;
  /// Null unless the output needs it.
  const PinnedBase* base_;
};

}  // namespace

void SafeCommit::run(Transaction& transaction, SaveReport& report) const {
  if (transaction.finish_entry()) CommitSteps(*this, transaction, report).prepare();
  transaction.commit();
}

}  // namespace tensorctl::native
