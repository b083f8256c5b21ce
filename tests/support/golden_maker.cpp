// How the golden files were made. testdata/golden/make runs it, and it never replaces a file.
#include <bit>

#include "fuzz/reseal.h"
#include "support/fixtures.h"
#include "support/rank_sets.h"
#include "tensorctl/v1/checkpoint.pb.h"

namespace tensorctl::testing {
namespace {

fs::path keep(const std::string& name, const Checkpoint& checkpoint, SaveOptions options = {},
              const std::string& folder = "valid") {
  fs::path path = fixture("golden/" + folder + "/" + name + ".tckpt");
  fs::create_directories(path.parent_path());
  options.overwrite = false;
  if (!fs::exists(path)) save(checkpoint, path, options);
  return path;
}

void keep_invalid(const std::string& name, const std::string& bytes) {
  if (const fs::path path = fixture("golden/invalid/" + name + ".tckpt"); !fs::exists(path)) write_file(path, bytes);
}

Checkpoint every_dtype() {
  Checkpoint checkpoint;
  for (const DTypeInfo& type : all_dtypes()) {
    if (type.dtype == DType::string) continue;
    const Shape shape{type.block_elements};
    const std::string bytes = type.dtype == DType::boolean ? "\x01" : random_bytes(byte_size(type.dtype, shape), 1);
    checkpoint.add(make_tensor(std::string(type.name), type.dtype, shape, mapped(bytes)));
  }
  return checkpoint;
}

Checkpoint sparse_layouts() {
  const auto integers = [](Shape shape, std::vector<std::int32_t> values) {
    return make_tensor("", std::move(shape), std::move(values));
  };
  const auto sparse = [](std::string name, Shape shape, Sparse parts) {
    return Tensor{
        .name = std::move(name), .shape = std::move(shape), .sparse = std::make_shared<Sparse>(std::move(parts))};
  };
  const Tensor blocks = make_tensor("", {2, 2, 3}, counting(12));
  return checkpoint_of({
      sparse("batched_csc", {2, 3, 2},
             {SparseLayout::csc, make_tensor<float>("", {2, 2}, {1, 2, 3, 4}), integers({2, 2}, {2, 0, 0, 1}),
              integers({2, 3}, {0, 1, 2, 0, 0, 2})}),
      sparse("bsr", {4, 6}, {SparseLayout::bsr, blocks, integers({2}, {1, 0}), integers({3}, {0, 1, 2})}),
      sparse("bsc", {4, 6}, {SparseLayout::bsc, blocks, integers({2}, {0, 1}), integers({3}, {0, 0, 2})}),
      sparse("repeated_slices", {5, 2},
             {SparseLayout::coo,
              make_tensor("", {3, 2}, counting(6)),
              integers({1, 3}, {4, 1, 4}),
              {},
              false,
              true,
              "cuda:0"}),
  });
}

Checkpoint weights_with_an_outlier(std::size_t count) {
  std::vector<float> weights = random_weights(count, 1);
  weights[7] = 1e-30F;
  return checkpoint_of({cast(make_tensor("weights", {std::ssize(weights)}, weights), DType::bf16)});
}

Checkpoint with_values(const std::vector<float>& weights) {
  return checkpoint_of({make_tensor("w", {std::ssize(weights) / 16, 16}, weights)});
}

void keep_incremental() {
  const std::vector<float> weights = random_weights(256, 2);
  const auto nudged = [&](std::size_t step) {
    std::vector<float> values = weights;
    for (std::size_t index = 0; index < values.size(); index += step)
      values[index] =
          std::bit_cast<float>(std::bit_cast<std::uint32_t>(values[index]) + (index % 2 == 0 ? 1 : UINT32_MAX));
    return values;
  };
  const fs::path base = keep("base", with_values(weights));
  keep("delta_same", with_values(weights), {.base = base});
  keep("delta_dense", with_values(nudged(1)), {.base = base});
  const fs::path sparse = keep("delta_sparse", with_values(nudged(51)), {.base = base});
  keep("delta_narrowed", with_values(nudged(1)), {.store_as = DType::bf16, .base = base});

  keep("delta_in_a_pack", checkpoint_of({make_tensor("new", {3}, counting(3)), with_values(weights).at("w")}),
       {.base = base});

  std::vector<float> grown = nudged(51);
  for (const float value : random_weights(16, 3)) grown.push_back(value);
  std::copy_n(random_weights(16, 4).begin(), 16, grown.begin() + 32);
  keep("delta_slices_in_a_chain", with_values(grown), {.base = sparse});

  std::vector<float> columns(weights.size());
  for (std::size_t index = 0; index < columns.size(); ++index) columns[index % 16 * 16 + index / 16] = weights[index];
  keep("delta_transposed", checkpoint_of({view_of(with_values(columns).at("w"), "w", {16, 16}, {1, 16}, 0)}),
       {.base = base});
}

/// Every width of element, with gaps of over 255 elements and an index that compresses.
void keep_delta_widths() {
  Checkpoint before;
  Checkpoint after;
  for (const DType dtype : {DType::u8, DType::i16, DType::i64}) {
    const std::size_t width = info(dtype).block_bytes;
    std::string bytes = random_bytes(1500 * width, width);
    const std::string name(to_string(dtype));
    before.add(make_tensor(name, dtype, {1500}, mapped(bytes)));
    for (std::size_t index = 600; index < 1500; index += 11) bytes[index * width] ^= 1;
    after.add(make_tensor(name, dtype, {1500}, mapped(bytes)));
  }
  keep("delta_widths", after, {.base = keep("widths", before, {}, "bases")});
}

void keep_reference_forms() {
  std::vector<float> weights = random_weights(120, 6);
  // Ties between two f16 values, towards an even one below and above, and a NaN with a payload.
  std::copy_n(std::array{0x1.002p0F, 0x1.006p0F, std::bit_cast<float>(0xFFA1'2345U)}.begin(), 3, weights.begin());
  const Tensor cube = make_tensor("cube", {4, 5, 6}, weights);
  const fs::path base = keep("cube", checkpoint_of({cube}), {}, "bases");
  keep("delta_rounded_to_f16", checkpoint_of({cube}), {.store_as = DType::f16, .base = base});
  const Tensor rotated = make_tensor("", DType::f32, {120}, content_of(view_of(cube, "", {5, 6, 4}, {6, 1, 30}, 0)));
  keep("delta_rotated",
       checkpoint_of({view_of(make_tensor("", {120}, read_values<float>(rotated)), "cube", {4, 5, 6}, {1, 24, 4}, 0)}),
       {.base = base});
}

void keep_special_values() {
  const auto negated = [](const std::string& name, DType dtype, const std::string& bytes) {
    Tensor tensor = make_tensor(name, dtype, {std::ssize(bytes) / info(dtype).block_bytes}, mapped(bytes));
    tensor.negate = true;
    return tensor;
  };
  const std::string specials = raw<std::uint32_t>({0, 0x8000'0000, 0x7F80'0000, 0xFFC5'0000, 0x3F80'0000});
  keep("negated", checkpoint_of({negated("f32", DType::f32, specials), negated("i32", DType::i32, specials),
                                 negated("fnuz", DType::f8_e4m3fnuz, raw<std::uint8_t>({0, 0x80, 1, 0x81}))}));
  const Tensor floats = make_tensor("f32", DType::f32, {5}, mapped(specials));
  Tensor doubles = cast(floats, DType::f64);
  doubles.name = "f64";
  keep("widened_specials", checkpoint_of({floats, doubles}), {.store_as = DType::f16});
}

void keep_plane_widths() {
  const Tensor weights = make_tensor("weights", {256}, random_weights(256, 7));
  std::string small = random_bytes(600, 8);
  for (char& byte : small) byte = static_cast<char>(byte & 3);
  keep("plane_widths",
       checkpoint_of({weights, make_tensor("u8", DType::u8, {600}, mapped(small)),
                      make_tensor("i16", DType::i16, {250}, mapped(small.substr(100)))}),
       {.compression = Compression::fast});
  std::vector<float> coarse = random_weights(8192, 9);
  for (float& value : coarse) value = std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & 0xFFFF'0000);
  keep("magnitude_planes_f32", checkpoint_of({make_tensor("weights", {8192}, coarse)}),
       {.compression = Compression::max});
}

std::string with_manifest(const std::string& name,
                          const std::function<void(v1::Manifest&, std::string& data)>& change) {
  const std::string file = read_file(fixture("golden/valid/" + name + ".tckpt"));
  v1::File parsed;
  REQUIRE(parsed.ParseFromString(file));
  const auto offset = load_unaligned<std::uint64_t>(&as_bytes(file)[file.size() - native::trailer_size + 2]);
  const auto prefix = [](std::size_t size) { return native::field_prefix(native::FileField::manifest, size); };
  std::string data = file.substr(0, offset - prefix(file.size() - native::trailer_size - offset).size());
  change(*parsed.mutable_manifest(), data);
  const std::string manifest = parsed.manifest().SerializeAsString();
  data += prefix(manifest.size());
  return data + manifest + native::encode_trailer({data.size(), manifest.size(), checksum(as_bytes(manifest), 1)});
}

void keep_edited_manifests() {
  const auto chunk = [](v1::Manifest& manifest, int index = 0) {
    return manifest.mutable_streams(0)->mutable_chunks(index);
  };
  if (const fs::path path = fixture("golden/valid/gap_of_130.tckpt"); !fs::exists(path)) {
    write_file(path, with_manifest("plain", [&](v1::Manifest& manifest, std::string& data) {
                 data.replace(native::header_size, 49, native::encode_padding(130));
                 chunk(manifest)->set_file_offset(native::header_size + 130 + 2);
               }));
  }
  for (const std::uint32_t width : {2U, 4U}) {
    // By hand, since the writer pairs exponents only in chunks that are too long for a golden file.
    const fs::path path = fixture("golden/valid/paired_planes_" + std::to_string(width) + ".tckpt");
    if (fs::exists(path)) continue;
    write_file(path, with_manifest("base", [&](v1::Manifest& manifest, std::string& data) {
                 const std::uint32_t count = 1024 / width;
                 const std::string stored = random_bytes(1024 - count / 2, width) + "\x70" +
                                            raw<std::uint32_t>({0x0300, (count - 1) << 8 | 0x90});
                 data =
                     data.substr(0, native::header_size) + native::field_prefix(native::FileField::data, stored.size());
                 chunk(manifest)->set_file_offset(data.size());
                 chunk(manifest)->set_checksum(checksum(as_bytes(stored)));
                 chunk(manifest)->set_codec(v1::CODEC_PAIRED_PLANES);
                 for (std::uint32_t plane = 1; plane <= width; ++plane)
                   chunk(manifest)->add_plane_sizes(plane < width ? count : count / 2);
                 chunk(manifest)->add_plane_sizes(9);
                 data += stored;
               }));
  }
  const auto invalid = [](const std::string& name, const std::string& from,
                          const std::function<void(v1::Manifest&)>& change) {
    keep_invalid(name, with_manifest(from, [&](v1::Manifest& manifest, std::string& /*data*/) { change(manifest); }));
  };
  invalid("wrong_checksum", "plain", [&](auto& manifest) { chunk(manifest)->set_checksum(1); });
  invalid("overlapping_chunks", "two_chunks",
          [&](auto& manifest) { chunk(manifest, 1)->set_file_offset(chunk(manifest)->file_offset()); });
  invalid("three_planes", "exponent_planes", [&](auto& manifest) { chunk(manifest)->add_plane_sizes(1); });
  invalid("storage_outside_stream", "plain",
          [](auto& manifest) { manifest.mutable_storages(0)->set_stream_offset(4); });
  invalid("missing_child", "plain", [](auto& manifest) { manifest.add_metadata()->set_list_size(1); });
  invalid("loose_graph", "every_feature", [](auto& manifest) { manifest.add_graphs(); });
  invalid("unknown_codec", "plain", [&](auto& manifest) { chunk(manifest)->set_codec(static_cast<v1::Codec>(99)); });
  invalid("unknown_delta_kind", "delta_widths",
          [&](auto& manifest) { chunk(manifest)->mutable_delta()->set_kind(static_cast<v1::Delta::Kind>(99)); });
  invalid("changed_base", "delta_widths",
          [&](auto& manifest) { chunk(manifest)->mutable_delta()->set_base_checksum(1); });
  invalid("unknown_layout", "sparse_layouts", [](auto& manifest) {
    manifest.mutable_tensors(0)->mutable_sparse()->set_layout(static_cast<v1::Sparse::Layout>(99));
  });
}

TEST_CASE("golden: make the files that are missing" * doctest::skip()) {
  const Tensor weight = make_tensor<float>("weight", {2}, {1, 2});
  const std::string plain = read_file(keep("plain", checkpoint_of({weight, weight.tied_as("tied")})));
  keep("empty", {});
  keep("every_feature", every_feature());
  keep("every_dtype", every_dtype(), {.compression = Compression::fast});
  keep("sparse_layouts", sparse_layouts());
  Tensor table = make_tensor("table", DType::quint8, {2, 2}, mapped("\x01\x02\x03\x04"));
  table.quantization = std::make_shared<Quantization>(Quantization{{0.5, 0.25}, {1, 2}, 0, true});
  keep("q2_0_and_float_zero_points",
       checkpoint_of({make_tensor("q2_0", DType::q2_0, {64}, mapped(random_bytes(18, 1))), table}));
  keep("packed", checkpoint_of({weight, make_tensor("b", {3}, counting(3)), make_tensor<float>("equal", {2}, {1, 2})}));
  const std::vector<float> few = random_weights(8, 5);
  const Checkpoint wide = checkpoint_of({make_tensor("f32", {8}, few), cast(make_tensor("f64", {8}, few), DType::f64)});
  keep("stored_as_f16", wide, {.store_as = DType::f16});
  keep("stored_as_bf16", wide, {.store_as = DType::bf16});
  keep("exponent_planes", weights_with_an_outlier(512), {.compression = Compression::fast});
  keep("magnitude_planes", weights_with_an_outlier(8192), {.compression = Compression::max});
  std::vector<std::int64_t> counters(140'000);
  for (std::size_t index = 0; index < counters.size(); ++index) counters[index] = static_cast<std::int64_t>(index % 5);
  const fs::path two_chunks =
      keep("two_chunks", checkpoint_of({make_tensor("counters", {std::ssize(counters)}, counters)}),
           {.compression = Compression::fast});
  counters.back() = -1;
  keep("delta_two_chunks", checkpoint_of({make_tensor("counters", {std::ssize(counters)}, counters)}),
       {.base = two_chunks});
  keep_incremental();
  keep_delta_widths();
  keep_reference_forms();
  keep_special_values();
  keep_plane_widths();
  keep_edited_manifests();
  if (const fs::path folder = fixture("golden/rank_set"); fs::create_directory(folder))
    rank_set::commit(folder, write_ranks(folder), false);

  const auto with_fields = [&](const std::string& fields) {
    return fuzz::resealed_native(std::string(plain).insert(plain.size() - native::trailer_size, fields));
  };
  if (const fs::path path = fixture("golden/valid/unknown_field.tckpt"); !fs::exists(path))
    write_file(path, with_fields("\xA2\x06\x05later"));
  keep_invalid("unknown_feature", with_fields("\x0A\x09holograms"));
  keep_invalid("unknown_dtype", with_fields("\x22\x05\x0A\x01x\x10\x7F"));
  keep_invalid("duplicate_name", with_fields(std::string("\x22\x0A\x0A\x04tied\x10\x02\x20\x00", 12)));
  keep_invalid("view_outside_storage", with_fields(std::string("\x22\x0A\x0A\x01x\x10\x02\x1A\x01\x03\x20\x00", 12)));
  const std::size_t end = plain.size() - native::trailer_size;
  const auto offset = load_unaligned<std::uint64_t>(&as_bytes(plain)[end + 2]);
  keep_invalid("version_2", native::encode_header(2) + plain.substr(native::header_size, end - native::header_size) +
                                native::encode_trailer(
                                    {offset, end - offset, checksum(as_bytes(plain.substr(offset, end - offset)), 2)}));
}

}  // namespace
}  // namespace tensorctl::testing
