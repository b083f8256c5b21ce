// Changes the mode of the staged file before it has any content.
#include "io/local/write/private_copy.h"

#include <sys/stat.h>

#include "io/local/write/file_sink.h"

namespace tensorctl {

void restrict_access_like(const Location& source, Sink& copy) {
  const auto* file = dynamic_cast<const FileSink*>(&copy);
  struct stat theirs {};
  struct stat ours {};
  if (file == nullptr || !source.store()->prefix().empty() || ::stat(source.key().c_str(), &theirs) != 0 ||
      ::fstat(file->descriptor(), &ours) != 0 || !S_ISREG(ours.st_mode)) {
    return;
  }
  const mode_t withheld = ~theirs.st_mode & (S_IRWXG | S_IRWXO);
  // A file system without modes refuses, and then there is none to keep.
  ::fchmod(file->descriptor(), ours.st_mode & 0777 & ~withheld);
}

}  // namespace tensorctl
