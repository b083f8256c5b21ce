#include <stdio.h>
#include <tensorctl/c_api.h>

// Prints the first values of a float tensor: first_values FILE TENSOR
int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const tensorctl_read_options options = {.struct_size = sizeof options, .read_as = TENSORCTL_AS_F32};
  tensorctl_error error;
  tensorctl_reader* reader = NULL;
  tensorctl_tensor* tensor = NULL;
  tensorctl_status status = tensorctl_open(argv[1], NULL, &reader, &error);
  if (status == TENSORCTL_OK) status = tensorctl_get(reader, argv[2], &options, &tensor, &error);
  tensorctl_close(reader);  // The tensor stays valid.
  if (status != TENSORCTL_OK) {
    fprintf(stderr, "%s: %s\n", tensorctl_status_name(status), error.message);
    return 1;
  }

  const tensorctl_view view = tensorctl_tensor_view(tensor);
  const float* values = view.data;
  for (size_t index = 0; index < view.byte_size / sizeof(float) && index < 4; ++index) printf("%g\n", values[index]);
  tensorctl_tensor_free(tensor);
  return 0;
}
