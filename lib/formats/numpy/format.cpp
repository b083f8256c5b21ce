// What the catalog knows of numpy.
#include "formats/numpy/format.h"

#include "formats/numpy/numpy_reader.h"
#include "formats/numpy/numpy_writer.h"

namespace tensorctl::numpy {

Format describe_format() {
  return {.readers = {&npy_input, &npz_input}, .writers = {&npz_output, &npy_output}, .endings = {{".npy"}, {".npz"}}};
}

}  // namespace tensorctl::numpy
