// The library's exception.
#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <string_view>

#include "tensorctl/needs_cxx20.h"

namespace tensorctl {

/// What went wrong, for programs to branch on. The numbers never change.
enum class ErrorCode {
  invalid_argument = 1,  ///< The caller asked for something that makes no sense.
  not_found = 2,         ///< A file, shard or tensor is not there.
  corrupt = 3,           ///< A file is damaged, cut off or inconsistent.
  unsupported = 4,       ///< A format, version or dtype that this build or the target does not have.
  io = 5,                ///< The operating system refused a read or a write.
  limit = 6,             ///< A file goes past one of the Limits.
  exists = 7,            ///< The output exists, and replacing it was not allowed.
  lossy = 8,             ///< The work would lose something that the caller did not agree to lose.
};

[[nodiscard]] std::string_view to_string(ErrorCode code);

/// The option that would get past an error. Messages name none, since each program has its own words for them.
enum class Remedy : std::uint8_t {
  none,
  /// SaveOptions::overwrite, which would replace the file, or remove it as old weights.
  replace,
  remove,
  /// ConvertOptions::allow, with the kind of loss in Error::remedy_value().
  allow,
  /// The members of Selection. For `rename`, Error::remedy_value() may have the PATTERN=TEXT.
  include,
  exclude,
  rename,
  /// Those of SaveOptions and ConvertOptions.
  keep_precision,
  cast,
  format,
  shard_size,
  /// Those of LoadOptions.
  weights_file,
  moved_base,
  /// SaveOptions::store_as, or else ConvertOptions::allow for the graph.
  store_as,
  /// That of combine().
  replace_tensors,
};

/// The one exception that the library throws, besides std::bad_alloc.
/// what() is a single printable line: `file: tensor "name": detail`.
class Error : public std::exception {
 public:
  Error(ErrorCode code, std::string detail);
  Error(ErrorCode code, std::string detail, int error_number);

  [[nodiscard]] ErrorCode code() const noexcept { return code_; }
  [[nodiscard]] const char* what() const noexcept override { return message_.c_str(); }
  /// Empty when no file is concerned.
  [[nodiscard]] const std::string& file() const noexcept { return file_; }
  [[nodiscard]] const std::optional<std::string>& tensor() const noexcept { return tensor_; }
  [[nodiscard]] const std::string& detail() const noexcept { return detail_; }
  /// The errno value with which the operating system refused. 0 where the fault is not of that kind.
  [[nodiscard]] int error_number() const noexcept { return error_number_; }

  [[nodiscard]] Remedy remedy() const noexcept { return remedy_; }
  [[nodiscard]] std::string_view remedy_value() const noexcept { return remedy_value_; }
  Error& set_remedy(Remedy remedy, std::string_view value = {}) {
    remedy_ = remedy;
    remedy_value_ = value;
    return *this;
  }

  /// These add context on the way up. The innermost file and tensor win.
  void add_file(std::string_view file);
  void add_tensor(std::string_view name);

 private:
  void compose();

  ErrorCode code_;
  std::string detail_;
  std::string file_;
  std::optional<std::string> tensor_;
  std::string message_;
  int error_number_ = 0;
  Remedy remedy_ = Remedy::none;
  std::string remedy_value_;
};

}  // namespace tensorctl
