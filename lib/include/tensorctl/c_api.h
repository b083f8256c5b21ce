// The embedded reader and TensorResources for C99 and later. Link tensorctl::c (shared) or tensorctl::reader (static).
//
// - A function that can fail returns a status. It then writes the reason to `error`, unless that is null, and sets an
//   output handle to null. Nothing throws, prints or aborts.
// - Options may be null, and a member that is zero has its default. A struct that starts with `struct_size` may grow:
//   write `tensorctl_open_options options = {.struct_size = sizeof options};`.
// - The functions that cannot fail take a null handle or an index out of range, and give zero, null or "".
// - Paths are UTF-8 on Windows.
// - A reader and whatever comes from it are safe to use from many threads.
#ifndef TENSORCTL_C_API_H
#define TENSORCTL_C_API_H

// NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#if defined(__clang__) || (defined(__GNUC__) && !defined(_WIN32))
#pragma GCC visibility push(default)
#endif

struct DLManagedTensor;
struct DLManagedTensorVersioned;

// ---- Version, errors and dtypes ----

/// Counts additions to this header. Nothing is ever removed or renumbered.
#define TENSORCTL_API_VERSION 2
/// The TENSORCTL_API_VERSION of the library that is linked.
uint32_t tensorctl_api_version(void);
/// Its release, such as "0.1.0".
const char* tensorctl_version(void);

typedef int32_t tensorctl_status;
enum {
  TENSORCTL_OK = 0,
  TENSORCTL_INVALID_ARGUMENT = 1,
  TENSORCTL_NOT_FOUND = 2,
  TENSORCTL_CORRUPT = 3,
  TENSORCTL_UNSUPPORTED = 4,
  TENSORCTL_IO = 5,
  TENSORCTL_LIMIT = 6,  ///< One of the limits of tensorctl_open_options, or a budget.
  TENSORCTL_OUT_OF_MEMORY = 100,
  TENSORCTL_INTERNAL = 101,
};
/// "ok", "corrupt", "out_of_memory" ...
const char* tensorctl_status_name(tensorctl_status status);

/// One printable line: `file: tensor "name": detail`.
typedef struct tensorctl_error {
  char message[1024];
} tensorctl_error;

/// Borrowed bytes, which may hold NULs. A NUL also follows them.
typedef struct tensorctl_string {
  const char* data;
  size_t size;
} tensorctl_string;

/// The numbers of the file format. tensorctl_find_dtype() gives those of the block types, such as "q4_k".
typedef int32_t tensorctl_dtype;
// clang-format off
enum {
  TENSORCTL_F64 = 1, TENSORCTL_F32, TENSORCTL_F16, TENSORCTL_BF16, TENSORCTL_F8_E4M3, TENSORCTL_F8_E5M2,
  TENSORCTL_F8_E4M3FNUZ, TENSORCTL_F8_E5M2FNUZ, TENSORCTL_F8_E8M0, TENSORCTL_F6_E2M3, TENSORCTL_F6_E3M2,
  TENSORCTL_F4_E2M1,
  TENSORCTL_I64 = 20, TENSORCTL_I32, TENSORCTL_I16, TENSORCTL_I8, TENSORCTL_I4, TENSORCTL_I2,
  TENSORCTL_U64 = 30, TENSORCTL_U32, TENSORCTL_U16, TENSORCTL_U8, TENSORCTL_U4, TENSORCTL_U2,
  TENSORCTL_BOOL = 40, TENSORCTL_C64, TENSORCTL_C128, TENSORCTL_STRING,
  TENSORCTL_QINT8 = 50, TENSORCTL_QUINT8, TENSORCTL_QINT16, TENSORCTL_QUINT16, TENSORCTL_QINT32,
};
// clang-format on
const char* tensorctl_dtype_name(tensorctl_dtype dtype);
tensorctl_dtype tensorctl_find_dtype(const char* name);

/// Borrows row-major values, aligned for their dtype. A string is its length as a uint64_t, then its bytes.
typedef struct tensorctl_view {
  tensorctl_dtype dtype;
  uint32_t rank;
  const int64_t* shape;
  const void* data;
  size_t byte_size;
} tensorctl_view;

// ---- Opening a model ----

typedef struct tensorctl_reader tensorctl_reader;

/// A format that the reader opens only when asked, so that an app that does not ask links none of its code.
typedef struct tensorctl_format tensorctl_format;
/// For `extra_format`: GGUF files, and split models by any of their parts.
const tensorctl_format* tensorctl_gguf_format(void);

enum {
  /// Do not check the checksums of the values. The index is always checked.
  TENSORCTL_SKIP_VERIFICATION = 1,
  /// Read instead of mapping, which is slow on network file systems and kills the process if the file shrinks.
  TENSORCTL_NO_MAPPING = 2,
  /// Make tensorctl_get() fail where it would have to copy or decode.
  TENSORCTL_REQUIRE_ZERO_COPY = 4,
};
#define TENSORCTL_ALL_CORES UINT32_MAX

typedef struct tensorctl_open_options {
  size_t struct_size;
  uint64_t flags;
  /// What tensorctl_get() aligns to, by a copy if need be: a power of two up to 64.
  uint32_t alignment;
  /// The threads of tensorctl_read_many(), and of verifying or decoding one large tensor, the caller's among them.
  /// By default none is started.
  uint32_t threads;
  /// What messages call a file that has no path.
  const char* label;
  /// Caps on what a file may ask for, as in tensorctl/limits.h.
  uint64_t max_index_bytes, max_tensors, max_rank, max_name_bytes, max_nesting, max_values, max_chunk_bytes, max_bases;
  /// Where the base of an incremental checkpoint is, if it was moved or the file has no path.
  const char* moved_base;
  /// Opened besides .tckpt and safetensors, also as a shard or a base.
  const tensorctl_format* extra_format;
} tensorctl_open_options;

/// Fills all of `into` and returns 0, or returns an errno value. It is called from each thread that reads.
typedef int (*tensorctl_read_function)(void* context, uint64_t offset, void* into, size_t byte_size);

/// `path` is a file, a shard index, or a folder that holds a model as either. Opening reads and checks the index only.
tensorctl_status tensorctl_open(const char* path, const tensorctl_open_options* options, tensorctl_reader** reader,
                                tensorctl_error* error);
/// `file` is not copied. It must stay as it is until the reader is closed and its tensors are freed.
tensorctl_status tensorctl_open_memory(const void* file, size_t byte_size, const tensorctl_open_options* options,
                                       tensorctl_reader** reader, tensorctl_error* error);
/// The file is `byte_size` bytes at any `offset`. The descriptor stays the caller's and may be closed at once.
tensorctl_status tensorctl_open_descriptor(int descriptor, uint64_t offset, uint64_t byte_size,
                                           const tensorctl_open_options* options, tensorctl_reader** reader,
                                           tensorctl_error* error);
/// `read` is not called after the reader is closed.
tensorctl_status tensorctl_open_callback(tensorctl_read_function read, void* context, uint64_t byte_size,
                                         const tensorctl_open_options* options, tensorctl_reader** reader,
                                         tensorctl_error* error);
/// Its tensors stay valid. Names, metadata and the graph do not.
void tensorctl_close(tensorctl_reader* reader);

// ---- Listing tensors ----

typedef struct tensorctl_tensor_info {
  size_t struct_size;
  tensorctl_string name;
  tensorctl_dtype dtype;
  /// Differs from `dtype` where floats were saved in 16 bits.
  tensorctl_dtype stored_dtype;
  const int64_t* shape;
  uint32_t rank;
  /// real = scale * (stored - zero_point), with one pair for each index along this axis, or one in all if it is -1.
  int32_t quantization_axis;
  /// 0 unless the tensor is quantized.
  size_t scale_count;
  const double* scales;
  const double* zero_points;
  uint64_t byte_size;
} tensorctl_tensor_info;

size_t tensorctl_tensor_count(const tensorctl_reader* reader);
/// Both fill in `info`, whose `struct_size` the caller has set, and take constant time.
tensorctl_status tensorctl_info_at(const tensorctl_reader* reader, size_t index, tensorctl_tensor_info* info,
                                   tensorctl_error* error);
tensorctl_status tensorctl_find(const tensorctl_reader* reader, const char* name, tensorctl_tensor_info* info,
                                tensorctl_error* error);

// ---- Reading tensors ----

typedef struct tensorctl_tensor tensorctl_tensor;

enum {
  TENSORCTL_AS_DECLARED = 0,  ///< The tensor's own dtype.
  TENSORCTL_AS_STORED = 1,    ///< The same, except that floats which were saved in 16 bits stay in them.
  TENSORCTL_AS_F32 = 2,       ///< Narrower floats are widened, which is exact. What would be rounded is refused.
};

/// The indices from `begin` up to `end` along one axis. -1 is the last.
typedef struct tensorctl_slice {
  int32_t axis;
  uint64_t begin, end;
} tensorctl_slice;

typedef struct tensorctl_read_options {
  size_t struct_size;
  int32_t read_as;
  /// If not 0, only the indices from `row_begin` up to `row_end` of the first dimension, and only their chunks.
  int32_t by_rows;
  uint64_t row_begin, row_end;
  /// At most one for each axis, the rows included. Blocks, such as those of q4_k, can be cut only if they are widened.
  const tensorctl_slice* slices;
  uint32_t slice_count;
  /// Instead of `read_as`: the float dtype to convert floats or blocks to. It rounds to nearest even, and turns what
  /// is too large into infinity, or into NaN where the dtype has none.
  tensorctl_dtype cast;
} tensorctl_read_options;

/// Verified values. A raw tensor comes as a pointer into the mapping. Any other is decoded once and kept until
/// tensorctl_release(); slices of one are decoded each time. Tied tensors give one pointer.
tensorctl_status tensorctl_get(const tensorctl_reader* reader, const char* name, const tensorctl_read_options* options,
                               tensorctl_tensor** tensor, tensorctl_error* error);
/// Valid until the tensor is freed.
tensorctl_view tensorctl_tensor_view(const tensorctl_tensor* tensor);
bool tensorctl_tensor_is_zero_copy(const tensorctl_tensor* tensor);
void tensorctl_tensor_free(tensorctl_tensor* tensor);

/// For DLPack 1.0 and later, flagged as read-only. The values stay valid until the receiver calls the deleter.
tensorctl_status tensorctl_tensor_to_dlpack(const tensorctl_tensor* tensor, struct DLManagedTensorVersioned** exported,
                                            tensorctl_error* error);
/// The same for receivers from before DLPack 1.0. It has no read-only flag, and writing to a mapping crashes.
tensorctl_status tensorctl_tensor_to_legacy_dlpack(const tensorctl_tensor* tensor, struct DLManagedTensor** exported,
                                                   tensorctl_error* error);

tensorctl_status tensorctl_byte_size(const tensorctl_reader* reader, const char* name,
                                     const tensorctl_read_options* options, uint64_t* byte_size,
                                     tensorctl_error* error);
/// Decodes into the caller's memory, which needs no alignment and must have exactly tensorctl_byte_size() bytes.
tensorctl_status tensorctl_read_into(const tensorctl_reader* reader, const char* name,
                                     const tensorctl_read_options* options, void* into, size_t byte_size,
                                     tensorctl_error* error);

typedef struct tensorctl_request {
  const char* name;
  const tensorctl_read_options* options;
  /// As for tensorctl_read_into(). A target needs neither.
  void* into;
  size_t byte_size;
} tensorctl_request;

/// tensorctl_read_into() for each request, with the reader's threads shared among all of them. Every name, option and
/// size is checked before anything is read. After an error, no buffer holds anything of use.
tensorctl_status tensorctl_read_many(const tensorctl_reader* reader, const tensorctl_request* requests, size_t count,
                                     tensorctl_error* error);

#define TENSORCTL_MOST_PIECE_BYTES 4194304

/// Takes values piece by piece, as for a device behind staging buffers. It is called from all of the reader's threads,
/// in no particular order. `request` is an index, and `offset` counts the bytes of that request.
typedef struct tensorctl_target {
  size_t struct_size;
  void* context;
  /// The memory to read a piece into. Null ends the reading with TENSORCTL_OUT_OF_MEMORY.
  void* (*buffer_for)(void* context, size_t request, uint64_t offset, size_t byte_size);
  /// That memory, once it is filled. Returns 0, or an errno value that ends the reading. May be null.
  int (*take)(void* context, size_t request, uint64_t offset, const void* piece, size_t byte_size);
} tensorctl_target;

/// The same into a target, which is not called any more once this returns. A buffer whose filling fails is not taken.
tensorctl_status tensorctl_read_many_to(const tensorctl_reader* reader, const tensorctl_request* requests, size_t count,
                                        const tensorctl_target* target, tensorctl_error* error);

/// The same into the memory of an NVIDIA GPU: each `into` is an address on `device`, in its primary context. The copies
/// follow the work that is queued on `stream`, a CUstream or null, and are complete when this returns. The driver is
/// loaded now, and without one the status is TENSORCTL_UNSUPPORTED.
tensorctl_status tensorctl_read_many_to_cuda(const tensorctl_reader* reader, const tensorctl_request* requests,
                                             size_t count, int32_t device, void* stream, tensorctl_error* error);
/// Frees the 96 MiB of pinned memory that it keeps for the next call.
void tensorctl_release_cuda_memory(void);

/// Does the work of tensorctl_get() now, and asks the system to read mapped pages ahead.
tensorctl_status tensorctl_prefetch(const tensorctl_reader* reader, const char* name,
                                    const tensorctl_read_options* options, tensorctl_error* error);
/// Gives back the tensor's mapped pages, and its decoded memory once no handle holds it. Handles stay valid.
tensorctl_status tensorctl_release(const tensorctl_reader* reader, const char* name, tensorctl_error* error);

// ---- Metadata, borrowed from the reader ----

typedef struct tensorctl_value tensorctl_value;

typedef int32_t tensorctl_value_kind;
// clang-format off
enum {
  TENSORCTL_VALUE_NULL = 0, TENSORCTL_VALUE_BOOL, TENSORCTL_VALUE_INTEGER, TENSORCTL_VALUE_BIG_INTEGER,
  TENSORCTL_VALUE_FLOAT, TENSORCTL_VALUE_TEXT, TENSORCTL_VALUE_BYTES, TENSORCTL_VALUE_LIST, TENSORCTL_VALUE_TUPLE,
  TENSORCTL_VALUE_MAP, TENSORCTL_VALUE_TENSOR, TENSORCTL_VALUE_OBJECT,
};
// clang-format on

const tensorctl_value* tensorctl_metadata(const tensorctl_reader* reader);
tensorctl_value_kind tensorctl_value_kind_of(const tensorctl_value* value);
/// These three return false, and leave `result` alone, for a value of another kind.
bool tensorctl_value_bool(const tensorctl_value* value, bool* result);
bool tensorctl_value_integer(const tensorctl_value* value, int64_t* result);
bool tensorctl_value_float(const tensorctl_value* value, double* result);
/// Text, bytes, the digits of a big integer, the name of a tensor, or the class of an object.
tensorctl_string tensorctl_value_string(const tensorctl_value* value);
/// The items of a list or tuple, the values of a map, or the arguments of an object.
size_t tensorctl_value_count(const tensorctl_value* value);
const tensorctl_value* tensorctl_value_at(const tensorctl_value* value, size_t index);
const tensorctl_value* tensorctl_value_key_at(const tensorctl_value* map, size_t index);
const tensorctl_value* tensorctl_value_find(const tensorctl_value* map, const char* key);
const tensorctl_value* tensorctl_value_state(const tensorctl_value* object);

// ---- The graph, borrowed from the reader ----

typedef struct tensorctl_graph tensorctl_graph;
typedef struct tensorctl_node tensorctl_node;
typedef struct tensorctl_attribute tensorctl_attribute;
typedef struct tensorctl_names tensorctl_names;

size_t tensorctl_names_count(const tensorctl_names* names);
tensorctl_string tensorctl_names_at(const tensorctl_names* names, size_t index);

/// Null if the file has none.
const tensorctl_graph* tensorctl_main_graph(const tensorctl_reader* reader);
tensorctl_string tensorctl_graph_name(const tensorctl_graph* graph);
const tensorctl_names* tensorctl_graph_inputs(const tensorctl_graph* graph);
const tensorctl_names* tensorctl_graph_outputs(const tensorctl_graph* graph);
const tensorctl_names* tensorctl_graph_tensors(const tensorctl_graph* graph);
size_t tensorctl_graph_node_count(const tensorctl_graph* graph);
const tensorctl_node* tensorctl_graph_node_at(const tensorctl_graph* graph, size_t index);
size_t tensorctl_graph_function_count(const tensorctl_graph* graph);
const tensorctl_graph* tensorctl_graph_function_at(const tensorctl_graph* graph, size_t index);

tensorctl_string tensorctl_node_op(const tensorctl_node* node);
tensorctl_string tensorctl_node_name(const tensorctl_node* node);
tensorctl_string tensorctl_node_domain(const tensorctl_node* node);
const tensorctl_names* tensorctl_node_inputs(const tensorctl_node* node);
const tensorctl_names* tensorctl_node_outputs(const tensorctl_node* node);
size_t tensorctl_node_attribute_count(const tensorctl_node* node);
const tensorctl_attribute* tensorctl_node_attribute_at(const tensorctl_node* node, size_t index);

tensorctl_string tensorctl_attribute_name(const tensorctl_attribute* attribute);
const tensorctl_value* tensorctl_attribute_value(const tensorctl_attribute* attribute);
size_t tensorctl_attribute_graph_count(const tensorctl_attribute* attribute);
const tensorctl_graph* tensorctl_attribute_graph_at(const tensorctl_attribute* attribute, size_t index);

// ---- The tensors of one request. As TensorResources in tensorctl/tensor_resources.h, and not thread-safe ----

typedef struct tensorctl_resources tensorctl_resources;

#define TENSORCTL_NO_BUDGET UINT64_MAX
tensorctl_status tensorctl_resources_create(uint64_t budget_bytes, tensorctl_resources** resources,
                                            tensorctl_error* error);
void tensorctl_resources_free(tensorctl_resources* resources);

/// `count` zeros, aligned to 64 bytes.
tensorctl_status tensorctl_resources_make_buffer(tensorctl_resources* resources, tensorctl_dtype dtype, uint64_t count,
                                                 void** buffer, tensorctl_error* error);
/// A tensor over `wanted->data`, which is not copied and must have the size of the shape. The shape is copied.
tensorctl_status tensorctl_resources_make_tensor(tensorctl_resources* resources, const tensorctl_view* wanted,
                                                 tensorctl_view* tensor, tensorctl_error* error);
/// These three take over the output even when they fail. `release` may be null.
tensorctl_status tensorctl_resources_adopt(tensorctl_resources* resources, const tensorctl_view* output,
                                           void (*release)(void* context), void* context, tensorctl_view* adopted,
                                           tensorctl_error* error);
tensorctl_status tensorctl_resources_adopt_dlpack(tensorctl_resources* resources,
                                                  struct DLManagedTensorVersioned* output, tensorctl_view* adopted,
                                                  tensorctl_error* error);
tensorctl_status tensorctl_resources_adopt_legacy_dlpack(tensorctl_resources* resources, struct DLManagedTensor* output,
                                                         tensorctl_view* adopted, tensorctl_error* error);
void tensorctl_resources_clear_tensors(tensorctl_resources* resources);
void tensorctl_resources_clear_outputs(tensorctl_resources* resources);
void tensorctl_resources_trim(tensorctl_resources* resources);
uint64_t tensorctl_resources_live_bytes(const tensorctl_resources* resources);
uint64_t tensorctl_resources_reserved_bytes(const tensorctl_resources* resources);

#if defined(__clang__) || (defined(__GNUC__) && !defined(_WIN32))
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,readability-identifier-naming)
#endif
