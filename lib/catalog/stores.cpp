// Which store a path means.
#include "catalog/open.h"
#include "io/local/local_store.h"

namespace tensorctl {

Location locate(const std::filesystem::path& given) { return {local_store(), given}; }

}  // namespace tensorctl
