// Stages the files of a model folder that are copied and not converted.
#pragma once

#include <map>
#include <string>

#include "io/transaction.h"
#include "tensorctl/convert.h"

namespace tensorctl {

/// Makes a folder and those above it, as far as they are missing.
void create_folders(const Location& folder, Transaction& transaction);

/// Where the files come from. They go by their paths in the output.
struct CopySources {
  Location folder;
  /// The paths from that folder of those that lie elsewhere in it.
  std::map<std::string, std::string> moved;

  [[nodiscard]] Location operator/(const std::string& name) const {
    const auto found = moved.find(name);
    return folder / (found == moved.end() ? name : found->second);
  }
};

/// Names are paths from the output's folder. All arguments must outlive it.
class FileCopier {
 public:
  FileCopier(const CopySources& from, const Location& to, Transaction& transaction, const ConvertOptions& options,
             ConvertReport& report)
      : from_(from), to_(to), transaction_(transaction), options_(options), report_(report) {}

  /// One that the output has in another version is kept, as a loss, unless the options replace it.
  void copy_companion(const std::string& name);
  /// The same for a file from elsewhere. It also replaces a copy of the input's own.
  void copy_new_companion(const std::string& name, const Location& source);
  /// The same for a config that has been `edited`. It also replaces an earlier output of the same config.
  void write_config(const std::string& name, const Value& edited);
  /// One that the output has in another version is replaced as weights are. Throws Error: exists.
  void copy_weights(const std::string& name);
  /// Stages a companion even if the output has it already, so that it can be the last file of the commit.
  void copy_as_entry(const std::string& name);

 private:
  void stage(const std::string& name, const StoragePtr& content);
  void settle(const std::string& name, const StoragePtr& content, bool may_replace);

  const CopySources& from_;
  const Location& to_;
  Transaction& transaction_;
  const ConvertOptions& options_;
  ConvertReport& report_;
};

}  // namespace tensorctl
