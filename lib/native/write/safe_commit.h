// The commit that every written checkpoint goes through, so that no other checkpoint is lost with the old output.
#pragma once

#include "io/transaction.h"
#include "native/write/pinned_base.h"
#include "tensorctl/save_options.h"

namespace tensorctl::native {

struct SafeCommit {
  const Opener& opener;
  unsigned threads = 0;
  /// What the output was made from. Its files are looked after wherever they lie.
  const Origin* input = nullptr;
  /// What the output was written against.
  const PinnedBase* base = nullptr;
  /// True if the output has a name that its folder would be opened by, so that it could hide a base there.
  bool may_take_over_folder = false;
  /// False if the staged bytes were checked, and no others may take their place.
  bool may_rewrite_output = true;

  /// Rewrites the incremental files that need an old file so that they stand alone, each atomically, and then commits.
  /// If the base was replaced meanwhile, the output is made to stand alone too. `report` is that of the output, and is
  /// updated. Throws Error, and then the old files are untouched unless Transaction::commit() threw.
  void run(Transaction& transaction, SaveReport& report) const;
};

}  // namespace tensorctl::native
