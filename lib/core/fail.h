// How the library throws, and adds context on the way up.
#pragma once

#include <string_view>
#include <utility>

#include "core/format.h"
#include "tensorctl/error.h"
#include "tensorctl/text.h"

namespace tensorctl {

/// Text that came from a file must go through quote() or printable() first.
template <class... Arguments>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<const Arguments&...> pattern, const Arguments&... arguments) {
  throw Error(code, format_arguments(pattern_text(pattern), fmt::make_format_args(arguments...)));
}

template <class... Arguments>
[[noreturn]] void fail(ErrorCode code, Remedy remedy, fmt::format_string<const Arguments&...> pattern,
                       const Arguments&... arguments) {
  throw std::move(
      Error(code, format_arguments(pattern_text(pattern), fmt::make_format_args(arguments...))).set_remedy(remedy));
}

/// Reports errno: "cannot <action>: <reason>".
[[noreturn]] void fail_with_errno(std::string_view file, std::string_view action);

/// Reports a part of a file that ends beyond the file's end.
[[noreturn]] void fail_cut_off(std::string_view what, std::uint64_t end, std::uint64_t file_size);

/// Reports a number that is above the member of Limits called `limit_name`.
void check_limit(std::uint64_t found, std::uint64_t limit, std::string_view what, std::string_view limit_name);

/// Runs `work`, and names the file in any Error that it throws.
template <class Work>
decltype(auto) in_file(std::string_view file, const Work& work) {
  try {
    return work();
  } catch (Error& error) {
    error.add_file(file);
    throw;
  }
}

/// Runs `work`, and names the tensor in any Error that it throws.
template <class Work>
decltype(auto) in_tensor(std::string_view name, const Work& work) {
  try {
    return work();
  } catch (Error& error) {
    error.add_tensor(name);
    throw;
  }
}

}  // namespace tensorctl
