// Composes an error's line from its file, tensor and detail.
#include "tensorctl/error.h"

#include <cerrno>
#include <system_error>
#include <utility>

#include "core/fail.h"

namespace tensorctl {

std::string_view to_string(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument: return "invalid_argument";
    case ErrorCode::not_found: return "not_found";
    case ErrorCode::corrupt: return "corrupt";
    case ErrorCode::unsupported: return "unsupported";
    case ErrorCode::io: return "io";
    case ErrorCode::limit: return "limit";
    case ErrorCode::exists: return "exists";
    case ErrorCode::lossy: return "lossy";
  }
  return "unknown";
}

Error::Error(ErrorCode code, std::string detail) : Error(code, std::move(detail), 0) {}

Error::Error(ErrorCode code, std::string detail, int error_number)
    : code_(code), detail_(std::move(detail)), error_number_(error_number) {
  compose();
}

void Error::add_file(std::string_view file) {
  if (!file_.empty()) return;
  file_ = file;
  compose();
}

void Error::add_tensor(std::string_view name) {
  if (tensor_) return;
  tensor_ = name;
  compose();
}

void Error::compose() {
  message_.clear();
  if (!file_.empty()) message_ += printable(file_) + ": ";
  if (tensor_) message_ += "tensor " + quote(*tensor_) + ": ";
  message_ += printable(detail_);
}

void fail_with_errno(std::string_view file, std::string_view action) {
  const int number = errno;
  const ErrorCode code = number == ENOENT ? ErrorCode::not_found : ErrorCode::io;
  Error error(code, text("cannot {}: {}", action, std::generic_category().message(number)), number);
  error.add_file(file);
  throw std::move(error);
}

void fail_cut_off(std::string_view what, std::uint64_t end, std::uint64_t file_size) {
  fail(ErrorCode::corrupt, "{} ends at byte {}, but the file has {}: {} missing (incomplete download?)", what, end,
       file_size, count_text(end - file_size, "byte"));
}

void check_limit(std::uint64_t found, std::uint64_t limit, std::string_view what, std::string_view limit_name) {
  if (found > limit) fail(ErrorCode::limit, "{} is {}, above the limit of {} ({})", what, found, limit, limit_name);
}

}  // namespace tensorctl
