#include "tensorctl/c_api.h"

#include <dlpack/dlpack.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "reader/support/allocations.h"
#include "reader/support/model.h"

namespace tensorctl::testing {
namespace {

using ReaderHandle = std::unique_ptr<tensorctl_reader, decltype(&tensorctl_close)>;

ReaderHandle open_handle(const std::string& name, const tensorctl_open_options* options = nullptr) {
  tensorctl_reader* reader = nullptr;
  REQUIRE(tensorctl_open(model_path(name).string().c_str(), options, &reader, nullptr) == TENSORCTL_OK);
  return {reader, tensorctl_close};
}

std::string text_of(tensorctl_string string) { return {string.data, string.size}; }

TEST_CASE("c api: versions and names") {
  CHECK(tensorctl_api_version() == TENSORCTL_API_VERSION);
  CHECK(tensorctl_version() == version());
  CHECK(std::string(tensorctl_status_name(TENSORCTL_CORRUPT)) == "corrupt");
  std::string last_of_each_run;
  for (const int dtype : {TENSORCTL_F4_E2M1, TENSORCTL_I2, TENSORCTL_U2, TENSORCTL_STRING, TENSORCTL_QINT32}) {
    last_of_each_run.append(tensorctl_dtype_name(dtype)).append(" ");
  }
  CHECK(last_of_each_run == "f4_e2m1 i2 u2 string qint32 ");
  CHECK(tensorctl_find_dtype("q4_k") == static_cast<int>(DType::q4_k));
  CHECK((tensorctl_find_dtype(nullptr) == 0 && *tensorctl_dtype_name(-1) == '\0'));
}

TEST_CASE("c api: tensors are listed, read, and outlive the reader and their handle") {
  ReaderHandle reader = open_handle("f16_compressed");
  CHECK(tensorctl_tensor_count(reader.get()) == model().tensors().size());
  tensorctl_tensor_info info = {.struct_size = sizeof info};
  REQUIRE(tensorctl_info_at(reader.get(), 1, &info, nullptr) == TENSORCTL_OK);
  CHECK((text_of(info.name) == "head" && info.dtype == TENSORCTL_F32 && info.stored_dtype == TENSORCTL_F16));
  CHECK((info.rank == 2 && info.shape[0] == embedding_rows && info.byte_size == embedding_rows * row_bytes));
  CHECK(tensorctl_info_at(reader.get(), 99, &info, nullptr) == TENSORCTL_INVALID_ARGUMENT);

  const tensorctl_read_options rows = {.struct_size = sizeof rows, .by_rows = 1, .row_begin = 1, .row_end = 3};
  std::vector<float> values(2);
  std::uint64_t byte_size = 0;
  CHECK(tensorctl_byte_size(reader.get(), "bias", &rows, &byte_size, nullptr) == TENSORCTL_OK);
  CHECK(tensorctl_read_into(reader.get(), "bias", &rows, values.data(), byte_size, nullptr) == TENSORCTL_OK);
  CHECK(values == std::vector<float>{2, 3});

  const tensorctl_read_options widened = {.struct_size = sizeof widened, .read_as = TENSORCTL_AS_F32};
  tensorctl_tensor* tensor = nullptr;
  CHECK(tensorctl_prefetch(reader.get(), "brain", &widened, nullptr) == TENSORCTL_OK);
  REQUIRE(tensorctl_get(reader.get(), "brain", &widened, &tensor, nullptr) == TENSORCTL_OK);
  CHECK(tensorctl_release(reader.get(), "brain", nullptr) == TENSORCTL_OK);
  reader.reset();
  DLManagedTensor* exported = nullptr;
  REQUIRE(tensorctl_tensor_to_legacy_dlpack(tensor, &exported, nullptr) == TENSORCTL_OK);
  CHECK((exported->dl_tensor.data == tensorctl_tensor_view(tensor).data && !tensorctl_tensor_is_zero_copy(tensor)));
  tensorctl_tensor_free(tensor);
  CHECK(static_cast<const float*>(exported->dl_tensor.data)[1] == -2);
  exported->deleter(exported);
}

TEST_CASE("c api: many tensors at once from a sharded folder, with a slice and a cast") {
  const tensorctl_open_options threads = {.struct_size = sizeof threads, .threads = 3};
  tensorctl_reader* opened = nullptr;
  REQUIRE(tensorctl_open(sharded_path().string().c_str(), &threads, &opened, nullptr) == TENSORCTL_OK);
  const ReaderHandle reader(opened, tensorctl_close);
  const tensorctl_slice column = {.axis = -1, .begin = 5, .end = 6};
  const tensorctl_read_options sliced = {.struct_size = sizeof sliced, .slices = &column, .slice_count = 1};
  const tensorctl_read_options narrowed = {.struct_size = sizeof narrowed, .cast = TENSORCTL_BF16};
  std::vector<float> values(embedding_rows);
  std::vector<std::uint16_t> bias(4);
  std::array<tensorctl_request, 2> requests = {
      {{"embedding", &sliced, values.data(), values.size() * sizeof(float)}, {"bias", &narrowed, bias.data(), 8}}};
  REQUIRE(tensorctl_read_many(reader.get(), requests.data(), requests.size(), nullptr) == TENSORCTL_OK);
  const std::string whole = bytes_of(model().at("embedding"));
  std::string expected;
  for (std::size_t start = 5 * sizeof(float); start < whole.size(); start += row_bytes)
    expected += whole.substr(start, sizeof(float));
  CHECK((raw(values) == expected));
  CHECK(bias == std::vector<std::uint16_t>{0x3f80, 0x4000, 0x4040, 0x4080});

  tensorctl_error error;
  requests[1].byte_size = 6;
  CHECK(tensorctl_read_many(reader.get(), requests.data(), requests.size(), &error) == TENSORCTL_INVALID_ARGUMENT);
  CHECK(contains(error.message, "tensor \"bias\": bf16 [4] has 8 bytes, but the buffer has 6"));
  CHECK(tensorctl_read_many(reader.get(), nullptr, 1, nullptr) == TENSORCTL_INVALID_ARGUMENT);
  CHECK(tensorctl_read_many(reader.get(), nullptr, 0, nullptr) == TENSORCTL_OK);
}

TEST_CASE("c api: a target takes the pieces, and may end the reading") {
  struct Device {
    std::string staging = std::string(TENSORCTL_MOST_PIECE_BYTES, '\0');
    std::string memory = std::string(embedding_rows * row_bytes, '\0');
    int answer = 0;
  } device;
  tensorctl_target target = {
      .struct_size = sizeof target,
      .context = &device,
      .buffer_for = [](void* context, size_t /*request*/, std::uint64_t /*offset*/, size_t /*byte_size*/) -> void* {
        return static_cast<Device*>(context)->staging.data();
      },
      .take =
          [](void* context, size_t /*request*/, std::uint64_t offset, const void* piece, size_t byte_size) {
            std::memcpy(static_cast<Device*>(context)->memory.data() + offset, piece, byte_size);
            return static_cast<Device*>(context)->answer;
          }};
  const ReaderHandle reader = open_handle("f16_compressed");
  const tensorctl_request request = {.name = "embedding"};
  REQUIRE(tensorctl_read_many_to(reader.get(), &request, 1, &target, nullptr) == TENSORCTL_OK);
  CHECK((device.memory == bytes_of(model().at("embedding"))));
  device.answer = EIO;
  CHECK(tensorctl_read_many_to(reader.get(), &request, 1, &target, nullptr) == TENSORCTL_IO);
  target.buffer_for = [](void* /*context*/, size_t /*request*/, std::uint64_t /*offset*/, size_t /*byte_size*/) {
    return static_cast<void*>(nullptr);
  };
  CHECK(tensorctl_read_many_to(reader.get(), &request, 1, &target, nullptr) == TENSORCTL_OUT_OF_MEMORY);
}

TEST_CASE("c api: GGUF opens when it is asked for") {
  const std::string path = testdata("gguf/plain.gguf").string();
  tensorctl_reader* opened = nullptr;
  CHECK(tensorctl_open(path.c_str(), nullptr, &opened, nullptr) == TENSORCTL_UNSUPPORTED);
  const tensorctl_open_options options = {.struct_size = sizeof options, .extra_format = tensorctl_gguf_format()};
  REQUIRE(tensorctl_open(path.c_str(), &options, &opened, nullptr) == TENSORCTL_OK);
  const ReaderHandle reader(opened, tensorctl_close);
  std::vector<float> values(6);
  CHECK(tensorctl_read_into(reader.get(), "f32", nullptr, values.data(), 24, nullptr) == TENSORCTL_OK);
  CHECK(values == counting(6));
}

TEST_CASE("c api: a path is UTF-8, and may be long") {
  const TemporaryFolder folder;
  const std::u8string name = u8"mod\u00e8le \u6a21\u578b \U0001F600";
  const std::string spelled(name.begin(), name.end());
  std::string path = folder.path().string();
#ifdef _WIN32
  fs::path deep = LR"(\\?\)" + folder.path().native();
#else
  fs::path deep = folder.path();
#endif
  for (int level = 0; level < 30; ++level) {
    fs::create_directory(deep /= name);
    path += "/" + spelled;
  }
  write_file(folder / "copy", read_file(model_path("features")));
  fs::rename(folder / "copy", deep / (name + u8".tckpt"));
  tensorctl_reader* opened = nullptr;
  REQUIRE(tensorctl_open(path.c_str(), nullptr, &opened, nullptr) == TENSORCTL_OK);
  const ReaderHandle reader(opened, tensorctl_close);
  tensorctl_error error;
  CHECK(tensorctl_prefetch(reader.get(), "absent", nullptr, &error) == TENSORCTL_NOT_FOUND);
  CHECK(contains(error.message, spelled + ".tckpt: there is no tensor"));
}

TEST_CASE("c api: metadata, the graph and quantization") {
  const ReaderHandle reader = open_handle("features");
  const tensorctl_value* metadata = tensorctl_metadata(reader.get());
  std::int64_t integer = 0;
  CHECK((tensorctl_value_integer(tensorctl_value_find(metadata, "epoch"), &integer) && integer == 3));
  CHECK(!tensorctl_value_integer(tensorctl_value_find(metadata, "absent"), &integer));
  CHECK((tensorctl_value_integer(tensorctl_value_key_at(metadata, 1), &integer) && integer == 7));
  const tensorctl_value* tuple = tensorctl_value_at(metadata, 1);
  CHECK((tensorctl_value_kind_of(tuple) == TENSORCTL_VALUE_TUPLE && tensorctl_value_count(tuple) == 6));
  CHECK(text_of(tensorctl_value_string(tensorctl_value_at(tuple, 4))) == std::string("caf\xe9\0", 5));
  const tensorctl_value* state = tensorctl_value_state(tensorctl_value_find(metadata, "args"));
  CHECK(text_of(tensorctl_value_string(tensorctl_value_find(state, "w"))) == "weight");

  const tensorctl_graph* graph = tensorctl_main_graph(reader.get());
  REQUIRE(tensorctl_graph_node_count(graph) == 2);
  const tensorctl_node* first = tensorctl_graph_node_at(graph, 0);
  CHECK(text_of(tensorctl_names_at(tensorctl_node_inputs(first), 1)) == "weight");
  double alpha = 0;
  CHECK(tensorctl_value_float(tensorctl_attribute_value(tensorctl_node_attribute_at(first, 0)), &alpha));
  CHECK(alpha == 0.5);
  const tensorctl_attribute* branches = tensorctl_node_attribute_at(tensorctl_graph_node_at(graph, 1), 0);
  CHECK(text_of(tensorctl_node_op(tensorctl_graph_node_at(tensorctl_attribute_graph_at(branches, 1), 0))) ==
        "Identity");
  CHECK(tensorctl_node_op(tensorctl_graph_node_at(graph, 2)).size == 0);

  tensorctl_tensor_info info = {.struct_size = sizeof info};
  REQUIRE(tensorctl_find(reader.get(), "quantized", &info, nullptr) == TENSORCTL_OK);
  CHECK((info.scale_count == 2 && info.quantization_axis == 0 && info.scales[1] == 0.25 && info.zero_points[1] == -3));
}

TEST_CASE("c api: options from a newer header work until a new one is set") {
  struct {
    tensorctl_open_options known;
    std::uint64_t added;
  } newer = {{.struct_size = sizeof newer, .flags = TENSORCTL_NO_MAPPING | TENSORCTL_REQUIRE_ZERO_COPY}, 0};
  CHECK(tensorctl_prefetch(open_handle("plain", &newer.known).get(), "bias", nullptr, nullptr) ==
        TENSORCTL_UNSUPPORTED);
  const auto status_with = [](const tensorctl_open_options& options) {
    tensorctl_reader* reader = nullptr;
    return tensorctl_open(model_path("plain").string().c_str(), &options, &reader, nullptr);
  };
  newer.added = 1;
  CHECK(status_with(newer.known) == TENSORCTL_UNSUPPORTED);
  CHECK(status_with({}) == TENSORCTL_INVALID_ARGUMENT);
  CHECK(status_with({.struct_size = sizeof newer.known, .flags = 1024}) == TENSORCTL_UNSUPPORTED);
  CHECK(status_with({.struct_size = sizeof newer.known, .max_tensors = 1}) == TENSORCTL_LIMIT);
}

TEST_CASE("c api: a failure is a status with a message") {
  tensorctl_error error;
  tensorctl_reader* reader = nullptr;
  CHECK(tensorctl_open(nullptr, nullptr, &reader, &error) == TENSORCTL_INVALID_ARGUMENT);
  CHECK(contains(error.message, "\"path\" is null"));
  CHECK(tensorctl_open_descriptor(-1, 0, 10, nullptr, &reader, &error) == TENSORCTL_IO);
  const auto refuse = [](void* /*context*/, std::uint64_t /*offset*/, void* /*into*/, size_t /*size*/) { return EIO; };
  CHECK(tensorctl_open_callback(refuse, nullptr, 100, nullptr, &reader, &error) == TENSORCTL_IO);
  CHECK(contains(error.message, "<callback>: cannot read 100 bytes at byte 0"));

  const std::string label(3000, 'x');
  const tensorctl_open_options options = {.struct_size = sizeof options, .label = label.c_str()};
  CHECK(tensorctl_open_memory(nullptr, 0, &options, &reader, &error) == TENSORCTL_CORRUPT);
  CHECK((std::strlen(error.message) == sizeof error.message - 1 && contains(error.message, "the file is empty")));
  CHECK(reader == nullptr);
}

TEST_CASE("c api: wherever memory runs out, that is the status, and the reader works afterwards") {
  const std::string expected = bytes_of(model().at("other"));
  const std::string path = model_path("f16_compressed").string();
  tensorctl_status status = TENSORCTL_OUT_OF_MEMORY;
  std::uint64_t allowed = 0;
  for (; status == TENSORCTL_OUT_OF_MEMORY; ++allowed) {
    tensorctl_reader* reader = nullptr;
    tensorctl_tensor* tensor = nullptr;
    const auto open_and_get = [&] {
      status = tensorctl_open(path.c_str(), nullptr, &reader, nullptr);
      if (status == TENSORCTL_OK) status = tensorctl_get(reader, "other", nullptr, &tensor, nullptr);
    };
    allocations_of(open_and_get, allowed);
    if (reader == nullptr) continue;
    if (tensor == nullptr) REQUIRE(tensorctl_get(reader, "other", nullptr, &tensor, nullptr) == TENSORCTL_OK);
    CHECK(std::memcmp(tensorctl_tensor_view(tensor).data, expected.data(), expected.size()) == 0);
    tensorctl_tensor_free(tensor);
    tensorctl_close(reader);
  }
  CHECK(status == TENSORCTL_OK);
  CHECK(allowed > 20);
}

TEST_CASE("c api: resources make tensors, and release an output even when they refuse it") {
  tensorctl_resources* resources = nullptr;
  REQUIRE(tensorctl_resources_create(100, &resources, nullptr) == TENSORCTL_OK);
  void* buffer = nullptr;
  CHECK(tensorctl_resources_make_buffer(resources, TENSORCTL_F32, 26, &buffer, nullptr) == TENSORCTL_LIMIT);
  REQUIRE(tensorctl_resources_make_buffer(resources, TENSORCTL_F32, 6, &buffer, nullptr) == TENSORCTL_OK);
  const std::array<std::int64_t, 2> shape = {2, 3};
  tensorctl_view wanted = {TENSORCTL_F32, 2, shape.data(), buffer, 24};
  tensorctl_view made{};
  CHECK(tensorctl_resources_make_tensor(resources, &wanted, &made, nullptr) == TENSORCTL_OK);
  CHECK((made.data == buffer && made.shape != shape.data() && made.shape[1] == 3));

  int releases = 0;
  const auto release = [](void* counter) { ++*static_cast<int*>(counter); };
  CHECK(tensorctl_resources_adopt(resources, &wanted, release, &releases, &made, nullptr) == TENSORCTL_OK);
  wanted.dtype = 999;
  CHECK(tensorctl_resources_adopt(resources, &wanted, release, &releases, &made, nullptr) ==
        TENSORCTL_INVALID_ARGUMENT);
  CHECK((releases == 1 && tensorctl_resources_live_bytes(resources) == 48));
  tensorctl_resources_free(resources);
  CHECK(releases == 2);
}

}  // namespace
}  // namespace tensorctl::testing
