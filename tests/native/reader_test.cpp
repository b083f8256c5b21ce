#include <tensorctl/v1/checkpoint.pb.h>

#include <algorithm>
#include <cctype>

#include "codec/checksum.h"
#include "core/checked.h"
#include "native/framing.h"
#include "support/support.h"

namespace tensorctl::testing {
namespace {

void read_everything(const std::string& file, bool map = false) {
  const Checkpoint checkpoint = loaded(file, {.map = map});
  for (const Tensor& tensor : checkpoint.tensors()) (void)bytes_of(tensor);
  checkpoint.origin.files.at(0).check_remainder();
}

/// The file with another manifest and a checksum that fits, as a faulty or a newer writer would make it.
std::string with_manifest(const std::string& file, const std::function<void(v1::Manifest&)>& change,
                          std::uint32_t version = 1) {
  v1::File parsed;
  REQUIRE(parsed.ParseFromString(file));
  const std::size_t old_size = parsed.manifest().ByteSizeLong();
  change(*parsed.mutable_manifest());
  const std::string manifest = parsed.manifest().SerializeAsString();
  const auto prefix = [](std::size_t size) { return native::field_prefix(native::FileField::manifest, size); };
  const std::size_t data_end = file.size() - native::trailer_size - old_size - prefix(old_size).size();
  const std::string start = native::encode_header(version) +
                            file.substr(native::header_size, data_end - native::header_size) + prefix(manifest.size());
  return start + manifest +
         native::encode_trailer({start.size(), manifest.size(), checksum(as_bytes(manifest), version)});
}

TEST_CASE("reader: a change to any byte, or a cut anywhere, is damage") {
  for (const Compression compression : {Compression::none, Compression::fast}) {
    const std::string file = saved(every_feature(), {.compression = compression});
    read_everything(file);
    for (std::size_t position = 0; position < file.size(); ++position) {
      CAPTURE(position);
      std::string changed = file;
      changed[position] = static_cast<char>(changed[position] ^ (1 << position % 8));
      CHECK(error_of([&] { read_everything(changed, position % 2 == 0); }).code() == ErrorCode::corrupt);
      CHECK(error_of([&] { read_everything(file.substr(0, position)); }).code() == ErrorCode::corrupt);
    }
    CHECK(error_of([&] { read_everything(file + '\0'); }).code() == ErrorCode::corrupt);
    CHECK(error_of([&] { read_everything(file + file); }).code() == ErrorCode::corrupt);
  }
}

TEST_CASE("reader: a damaged chunk names its tensor and spares the others") {
  std::string file = saved(
      checkpoint_of({make_tensor("first", {9000}, counting(9000)), make_tensor("second", {9001}, counting(9001))}));
  file[1000] ^= 1;
  for (const bool map : {false, true}) {
    const Checkpoint checkpoint = loaded(file, {.map = map});
    check_error(ErrorCode::corrupt, "test: tensor \"first\": checksum mismatch",
                [&] { (void)bytes_of(checkpoint.at("first")); });
    check_error(ErrorCode::corrupt, "checksum mismatch",
                [&] { (void)bytes_of(view_of(checkpoint.at("first"), "part", {1}, {}, 0)); });
    CHECK(read_values<float>(checkpoint.at("second")) == counting(9001));
    CHECK(read_values<float>(loaded(file, {.verify = false, .map = map}).at("first"))[8999] == 8999);
  }
}

TEST_CASE("reader: any range of a stream can be read") {
  const std::vector<float> values = random_weights(700'000, 1);
  for (const Compression compression : {Compression::none, Compression::fast}) {
    const Checkpoint checkpoint =
        loaded(saved(checkpoint_of({make_tensor("w", {700'000}, values)}), {.compression = compression}));
    for (const auto& [offset, size] : {std::pair(1U, 5U), {1'048'570U, 12U}, {1'000'000U, 1'799'999U}}) {
      CHECK((bytes_of(*slice_storage(checkpoint.at("w").storage, offset, size)) == raw(values).substr(offset, size)));
    }
  }
}

TEST_CASE("schema: the generated code reads a whole file, and agrees on the dtypes") {
  v1::File file;
  REQUIRE(file.ParseFromString(saved(every_feature())));
  CHECK(file.version() == 1);
  CHECK(file.manifest().tensors(2).name() == "transposed");
  CHECK(file.manifest().tensors(2).strides(1) == 6);
  CHECK(file.manifest().graphs().rbegin()->nodes(0).op() == "MatMul");
  CHECK(file.data(0).starts_with(raw(counting(24))));
  for (const DTypeInfo& type : all_dtypes()) {
    std::string name = "DTYPE_" + std::string(type.name);
    std::transform(name.begin(), name.end(), name.begin(), ::toupper);
    CHECK(v1::DType_Name(static_cast<v1::DType>(type.dtype)) == name);
  }
}

TEST_CASE("reader: what needs a newer reader is refused by name") {
  const std::string file = saved(every_feature());
  const auto refused = [&](std::string_view words, const std::function<void(v1::Manifest&)>& change,
                           std::uint32_t version = 1) {
    check_error(ErrorCode::unsupported, words, [&] { read_everything(with_manifest(file, change, version)); });
  };
  refused(
      "version 2", [](v1::Manifest&) {}, 2);
  refused("feature \"holograms\"", [](v1::Manifest& manifest) { manifest.add_required_features("holograms"); });
  refused("dtype number 200",
          [](v1::Manifest& manifest) { manifest.mutable_tensors(0)->set_dtype(static_cast<v1::DType>(200)); });
  refused("codec number 99", [](v1::Manifest& manifest) {
    manifest.mutable_streams(0)->mutable_chunks(0)->set_codec(static_cast<v1::Codec>(99));
  });

  const auto add_unknown_field = [](v1::Manifest& manifest) {
    REQUIRE(manifest.mutable_tensors(0)->MergeFromString("\xf8\x07\x01"));
  };
  check_same(loaded(with_manifest(file, add_unknown_field)), every_feature());
}

TEST_CASE("reader: a manifest that contradicts itself is refused") {
  const std::string file = saved(every_feature());
  const auto refused = [&](std::string_view words, const std::function<void(v1::Manifest&)>& change) {
    check_error(ErrorCode::corrupt, words, [&] { (void)loaded(with_manifest(file, change)); });
  };
  const auto first_chunk = [](v1::Manifest& manifest) { return manifest.mutable_streams(0)->mutable_chunks(0); };
  refused("overlaps", [&](v1::Manifest& manifest) { first_chunk(manifest)->set_file_offset(1); });
  refused("overlaps", [&](v1::Manifest& manifest) { first_chunk(manifest)->set_file_offset(UINT64_MAX - 5); });
  refused("planes", [&](v1::Manifest& manifest) { first_chunk(manifest)->set_codec(v1::CODEC_PLANES); });
  refused("planes", [&](v1::Manifest& manifest) { first_chunk(manifest)->add_plane_sizes(5); });
  refused("more chunks than bytes", [](v1::Manifest& manifest) { manifest.mutable_streams(0)->set_chunk_size(0); });
  refused("lack", [](v1::Manifest& manifest) { manifest.mutable_streams(0)->set_chunk_size(8); });
  refused("outside its stream",
          [](v1::Manifest& manifest) { manifest.mutable_storages(0)->set_stream_offset(UINT64_MAX); });
  refused("outside its stream", [](v1::Manifest& manifest) { manifest.mutable_storages(0)->set_stream(99); });
  refused("no storage 99", [](v1::Manifest& manifest) { manifest.mutable_tensors(0)->set_storage(99); });
  refused("outside its storage", [](v1::Manifest& manifest) { manifest.mutable_tensors(0)->set_byte_offset(4); });
  refused("negative", [](v1::Manifest& manifest) { manifest.mutable_tensors(0)->set_shape(0, UINT64_MAX); });
  refused("duplicate", [](v1::Manifest& manifest) { manifest.mutable_tensors(1)->set_name("weight"); });
  refused("before its last child",
          [](v1::Manifest& manifest) { manifest.mutable_metadata(0)->set_map_size(UINT32_MAX); });
  refused("no tree", [](v1::Manifest& manifest) { manifest.add_metadata(); });
  refused("decimal", [](v1::Manifest& manifest) { manifest.mutable_metadata(2)->set_big_integer("1,2"); });
  refused("used twice", [](v1::Manifest& manifest) { manifest.mutable_graphs(0)->add_functions(0); });
  refused("not part of the main graph", [](v1::Manifest& manifest) { manifest.add_graphs(); });
  check_error(ErrorCode::limit, "max_chunk_bytes", [&] {
    (void)loaded(
        with_manifest(file, [](v1::Manifest& manifest) { manifest.mutable_streams(0)->set_chunk_size(1 << 30); }));
  });
  check_error(ErrorCode::limit, "max_index_bytes", [&] { (void)loaded(file, {.limits = {.max_index_bytes = 100}}); });
}

}  // namespace
}  // namespace tensorctl::testing
