// The version that the build passes in.
#include "tensorctl/version.h"

namespace tensorctl {

std::string_view version() { return TENSORCTL_VERSION; }

}  // namespace tensorctl
