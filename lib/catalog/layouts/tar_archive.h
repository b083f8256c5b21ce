// A tar archive, plain or compressed, that holds a checkpoint in any format. NeMo's .nemo files are such archives.
#pragma once

#include "catalog/layouts/layout.h"

namespace tensorctl {

extern const Layout tar_archive_layout;

}  // namespace tensorctl
