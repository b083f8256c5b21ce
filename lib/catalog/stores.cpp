// Which store a path means.
#include "catalog/open.h"
#include "io/local/local_store.h"
#include "io/schemes.h"

namespace tensorctl {

Location locate(const std::filesystem::path& given) {
  return locate_url(given.native()).value_or(Location(local_store(), given));
}

}  // namespace tensorctl
