// A verdict covers what was named, and says what it does not cover.
#include <cmath>

#include "support/support.h"

namespace tensorctl::testing {
namespace {

Checkpoint partly_read(float value) {
  Checkpoint checkpoint = checkpoint_of({make_tensor<float>("w", {1}, {value}), make_tensor<float>("v", {1}, {2})});
  checkpoint.origin.unread.push_back({"model.pt", "a second object", 64});
  return checkpoint;
}

TEST_CASE("verdicts: unread data keeps a diff from being equal, without making it different") {
  const DiffReport same = diff(partly_read(1), partly_read(1));
  CHECK_FALSE(same.equal);
  CHECK(to_string(same.verdict) == "incomplete");
  CHECK(same.unread.size() == 2);
  CHECK(to_string(diff(partly_read(1), partly_read(3)).verdict) == "different");
  CHECK_FALSE(diff(partly_read(1), partly_read(3), {.allow_unread = true}).equal);

  const DiffReport allowed = diff(partly_read(1), partly_read(1), {.allow_unread = true});
  CHECK(allowed.equal);
  CHECK(allowed.unread.size() == 2);
  CHECK(inspect(partly_read(1)).unread.at(0).byte_size == 64);
}

TEST_CASE("verdicts: only exact names rule out that a selection means unread data") {
  CHECK(diff(partly_read(1), partly_read(1), {.selection = {.include = {"w"}}}).equal);
  CHECK_FALSE(diff(partly_read(1), partly_read(1), {.selection = {.include = {"w*"}}}).equal);
  CHECK_FALSE(diff(partly_read(1), partly_read(1), {.selection = {.exclude = {"v"}}}).equal);
  check_error(ErrorCode::not_found, "leaves no tensor",
              [] { (void)diff(partly_read(1), partly_read(3), {.selection = {.include = {"w"}, .exclude = {"w"}}}); });
}

TEST_CASE("verdicts: where there are no tensors, the metadata decides") {
  Checkpoint early;
  early.metadata.set("last_epoch", 4);
  Checkpoint late;
  late.metadata.set("last_epoch", 9);
  CHECK(diff(early, early).equal);
  CHECK_FALSE(diff(early, late).equal);
}

TEST_CASE("verdicts: values that cannot be decoded are not called finite") {
  const TemporaryFolder folder;
  const fs::path path = folder / "blocks.tckpt";
  const std::string block(info(DType::iq1_m).block_bytes, '\xff');
  save(checkpoint_of({make_tensor("blocks", DType::iq1_m, {256}, mapped(block)), make_tensor<float>("w", {1}, {1})}),
       path, {.sync = false});
  CHECK(to_string(verify(path).status) == "ok");
  const VerifyReport report = verify(path, {.finite = true});
  CHECK(to_string(report.status) == "incomplete");
  CHECK(contains(report.unread.at(0).detail, "\"blocks\""));
  CHECK(to_string(verify(path, {.selection = {.include = {"blocks"}}, .finite = true}).status) == "incomplete");
  CHECK(to_string(verify(path, {.selection = {.exclude = {"blocks"}}, .finite = true}).status) == "ok");
  CHECK(to_string(verify(path, {.finite = true, .allow_unread = true}).status) == "ok");

  const Outcome outcome = run_shell(folder, "tensorctl verify blocks.tckpt --finite --quiet");
  CHECK(outcome.status == 1);
  CHECK(contains(outcome.out, "blocks.tckpt: incomplete"));
  CHECK(contains(run_shell(folder, "tensorctl verify blocks.tckpt --finite --json").out, "\"ok\": false"));
}

TEST_CASE("verdicts: the scales of a quantized tensor must be finite too") {
  const TemporaryFolder folder;
  Tensor codes = make_tensor("codes", DType::qint8, {2}, mapped("ab"));
  codes.quantization = std::make_shared<Quantization>(Quantization{{HUGE_VAL}, {0}});
  save(checkpoint_of({codes}), folder / "q.tckpt", {.sync = false});
  CHECK(to_string(verify(folder / "q.tckpt", {.finite = true}).status) == "damaged");
}

TEST_CASE("verdicts: a rename does not hide that a tensor among the hashes is missing") {
  const TemporaryFolder folder;
  const Tensor weight = make_tensor<float>("net.a", {1}, {1});
  save(checkpoint_of({weight, weight.tied_as("other")}), folder / "a.tckpt", {.sync = false});
  const std::string hash = inspect(checkpoint_of({weight}), {.hash = true}).tensors[0].xxh128;
  VerifyOptions options{.selection = {.include = {"net.*"}, .renames = {{"^net\\.", ""}}},
                        .against = Hashes{{{"a", "f32", {1}, hash}, {"other", "f32", {1}, hash}}}};
  CHECK(verify(folder / "a.tckpt", options).problems.empty());
  options.against->tensors.push_back({"b", "f32", {1}, hash});
  CHECK(verify(folder / "a.tckpt", options).problems.at(0).tensor() == "b");
}

TEST_CASE("verdicts: a NaN that was only transposed is not new") {
  const Tensor square = make_tensor<float>("w", {2, 2}, {1, NAN, 3, 4});
  const DiffReport report = diff(checkpoint_of({square}), checkpoint_of({view_of(square, "w", {2, 2}, {1, 2}, 0)}));
  CHECK(report.tensors.at(0).status == DiffStatus::transposed);
  CHECK(report.non_finite.new_nans == 0);
}

}  // namespace
}  // namespace tensorctl::testing
