// What the catalog knows of torch.export.
#include "formats/torch_export/format.h"

#include "formats/torch_export/export_archive.h"

namespace tensorctl::torch_export {
namespace {

const InputFormat input_format{
    .name = "pt2", .evidence = Evidence::contents, .probe = is_export_archive, .open = read_export_archive};

}  // namespace

Format describe_format() { return {.readers = {&input_format}, .endings = {{".pt2", NameKind::loose_weights}}}; }

}  // namespace tensorctl::torch_export
