// How the golden files were made. testdata/golden/make runs it, and it never replaces a file.
#include <bit>

#include "fuzz/reseal.h"
#include "support/fixtures.h"
#include "support/rank_sets.h"

namespace tensorctl::testing {
namespace {

fs::path keep(const std::string& name, const Checkpoint& checkpoint, SaveOptions options = {}) {
  fs::path path = fixture("golden/valid/" + name + ".tckpt");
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

TEST_CASE("golden: make the files that are missing" * doctest::skip()) {
  fs::create_directories(fixture("golden/valid"));
  const Tensor weight = make_tensor<float>("weight", {2}, {1, 2});
  const std::string plain = read_file(keep("plain", checkpoint_of({weight, weight.tied_as("tied")})));
  keep("empty", {});
  keep("every_feature", every_feature());
  keep("every_dtype", every_dtype(), {.compression = Compression::fast});
  keep("sparse_layouts", sparse_layouts());
  keep("packed", checkpoint_of({weight, make_tensor("b", {3}, counting(3)), make_tensor<float>("equal", {2}, {1, 2})}));
  const std::vector<float> few = random_weights(8, 5);
  const Checkpoint wide = checkpoint_of({make_tensor("f32", {8}, few), cast(make_tensor("f64", {8}, few), DType::f64)});
  keep("stored_as_f16", wide, {.store_as = DType::f16});
  keep("stored_as_bf16", wide, {.store_as = DType::bf16});
  keep("exponent_planes", weights_with_an_outlier(512), {.compression = Compression::fast});
  keep("magnitude_planes", weights_with_an_outlier(8192), {.compression = Compression::max});
  std::vector<std::int64_t> counters(140'000);
  for (std::size_t index = 0; index < counters.size(); ++index) counters[index] = static_cast<std::int64_t>(index % 5);
  keep("two_chunks", checkpoint_of({make_tensor("counters", {std::ssize(counters)}, counters)}),
       {.compression = Compression::fast});
  keep_incremental();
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
