// Looks through the files in and around a folder.
#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "io/location.h"
#include "tensorctl/error.h"

namespace tensorctl {

/// Visits every file in `folder`, except temporary files and those named like databases or locks. Then it visits the
/// files with one of `endings` in the folder above, in the folders inside, and in the folders beside it, giving up
/// after a few thousand entries. Throws Error (io) if the process is out of descriptors.
void visit_files_near(const Location& folder, std::span<const std::string_view> endings,
                      const std::function<void(const Location&)>& visit);

/// A search that could not look must not pass for one that found nothing.
[[nodiscard]] bool is_out_of_descriptors(const Error& error);

}  // namespace tensorctl
