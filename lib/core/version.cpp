#include "tensorctl/version.h"

namespace tensorctl {

std::string_view version() { return TENSORCTL_VERSION; }

}  // namespace tensorctl
