// Keeps the copy of a private file private.
#pragma once

#include "io/location.h"
#include "tensorctl/sink.h"

namespace tensorctl {

/// Takes from a staged file the access for its group and for others that `source` withholds. It does nothing unless
/// both are regular files on the local disk.
void restrict_access_like(const Location& source, Sink& copy);

}  // namespace tensorctl
