// Saves a model layer by layer through one buffer, so that the whole model is never in memory.
#include <tensorctl/tensorctl.h>

#include <algorithm>
#include <iostream>

int main() {
  constexpr std::int64_t width = 512;
  std::vector<float> buffer(width * width);

  tensorctl::Writer writer("layers.tckpt", {.compression = tensorctl::Compression::fast});
  for (int layer = 0; layer < 8; ++layer) {
    std::fill(buffer.begin(), buffer.end(), static_cast<float>(layer));
    writer.add(tensorctl::borrow_tensor<float>("layers." + std::to_string(layer) + ".weight", {width, width}, buffer));
    writer.flush();  // Now the buffer may change.
  }
  writer.set_metadata(tensorctl::Map{{{"step", 1200}, {"optimizer", "adam"}}});
  std::cout << writer.commit().tensors << " tensors saved\n";
}
