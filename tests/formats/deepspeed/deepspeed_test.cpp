#include "support/expected.h"

namespace tensorctl::testing {
namespace {

std::string zero_optimizer_file(int rank) {
  return "bf16_zero_pp_rank_" + std::to_string(rank) + "_mp_rank_00_optim_states.pt";
}

TEST_CASE("deepspeed: a save folder and a tag give what zero_to_fp32.py gives") {
  for (const std::string name : {"deepspeed/zero2", "deepspeed/zero3"}) {
    const Checkpoint checkpoint = check_fixture(name, "deepspeed", VerifyStatus::ok);
    CHECK(checkpoint.at("head.weight").storage == checkpoint.at("embed.weight").storage);
    CHECK(*checkpoint.metadata.find("epoch") == Value(3));
  }
  CHECK(contains(load(fixture("deepspeed/zero2")).origin.notes.at(0), "read the tag \"global_step2\""));
  check_expected(load(fixture("deepspeed/zero2/global_step2/")), "deepspeed/zero2");
  CHECK(!diff(load(fixture("deepspeed/zero2/global_step1")), load(fixture("deepspeed/zero2"))).equal);
}

TEST_CASE("deepspeed: a trainer's folder becomes a model folder, and the optimizer's state is a loss") {
  const TemporaryFolder folder;
  copy_fixtures("deepspeed/zero3", folder);
  write_file(folder / "config.json", R"({"dtype": "float32"})");
  write_file(folder / "zero_to_fp32.py", "pass");
  const TemporaryFolder output;
  const ConvertReport report = write_as(load(folder.path()), output / "model/", {.cast = DType::bf16});
  CHECK(output.names("model") == std::vector<std::string>{"config.json", "model.safetensors"});
  CHECK(contains(read_file(output / "model/config.json"), "bfloat16"));
  CHECK(contains(report.losses.at(0).detail, "training state"));
  CHECK(contains(report.losses.at(0).detail, zero_optimizer_file(1)));

  write_as(load(folder.path()), output / "all/", {.keep_training_state = true});
  CHECK(read_file(output / "all/latest") == read_file(folder / "latest"));
  check_expected(load(output / "all/global_step1"), "deepspeed/zero3");
}

TEST_CASE("deepspeed: a rank's file names its folder, unless it has whole weights") {
  const fs::path tag = fixture("deepspeed/zero3/global_step1");
  for (const std::string& name : {zero_optimizer_file(1), std::string("zero_pp_rank_0_mp_rank_00_model_states.pt")}) {
    check_error(ErrorCode::invalid_argument, "all ranks: " + tag.string(), [&] { std::ignore = load(tag / name); });
    CHECK(load(tag / name, {.salvage = true}).origin.unread.size() == 1);
  }
  const Checkpoint rounded = load(fixture("deepspeed/zero2/global_step2/mp_rank_00_model_states.pt"));
  CHECK(rounded.at("module.up.weight").dtype == DType::bf16);
  CHECK(contains(rounded.origin.notes.at(0), "name the folder"));
}

TEST_CASE("deepspeed: what is wrong with a save is named") {
  const TemporaryFolder folder;
  copy_fixtures("deepspeed/zero3", folder);
  const fs::path tag = folder / "global_step1";
  SUBCASE("a missing rank") {
    fs::remove(tag / zero_optimizer_file(2));
    check_refused(folder.path(), ErrorCode::not_found, "optimizer file of rank 2 of 3 is missing");
  }
  SUBCASE("missing fragments of frozen parameters") {
    fs::remove(tag / "zero_pp_rank_1_mp_rank_00_model_states.pt");
    check_refused(folder.path(), ErrorCode::not_found, "model file of rank 1 of 3 is missing");
  }
  SUBCASE("a deleted tag") {
    write_file(folder / "latest", "global_step9\n");
    check_refused(folder.path(), ErrorCode::not_found, "tag \"global_step9\", which is missing");
  }
  SUBCASE("a cut-off file") {
    cut_file(tag / zero_optimizer_file(1));
    check_refused(folder.path(), ErrorCode::corrupt, "cut off");
  }
  SUBCASE("a damaged value") {
    replace_in_file(tag / zero_optimizer_file(0), bytes_of(load(folder.path()).at("embed.weight")).substr(0, 8),
                    "damaged!");
    check_refused(folder.path(), ErrorCode::corrupt, "CRC");
  }
  SUBCASE("a rank of another save") {
    fs::copy_file(fixture("deepspeed/zero2/global_step1") / zero_optimizer_file(1), tag / zero_optimizer_file(1),
                  fs::copy_options::overwrite_existing);
    check_refused(folder.path(), ErrorCode::corrupt, "different saves");
  }
  SUBCASE("tensor parallelism") {
    write_file(tag / "zero_pp_rank_0_mp_rank_01_model_states.pt", "");
    check_refused(folder.path(), ErrorCode::unsupported, "parallelism");
  }
  SUBCASE("a rank that is left over") {
    fs::copy_file(tag / zero_optimizer_file(1), tag / zero_optimizer_file(3));
    CHECK((verify(folder.path()).status == VerifyStatus::incomplete));
  }
}

TEST_CASE("deepspeed: tags are the steps of a run, and prune spares the one that `latest` names") {
  const TemporaryFolder folder;
  copy_fixtures("deepspeed/zero2", folder);
  const LogReport log = log_run(folder.path());
  REQUIRE(log.steps.size() == 2);
  CHECK(log.steps[1].step == 2);
  CHECK(log.steps[1].relative_l2.value_or(0) > 0);

  write_file(folder / "latest", "global_step1");
  CHECK(names_of_kept(prune(folder.path(), {.retention = {.keep_last = 1}})) == "global_step1 global_step2 ");
  write_file(folder / "latest", "global_step2");
  CHECK(names_of_kept(prune(folder.path(), {.retention = {.keep_last = 1}})) == "global_step2 ");
  CHECK(folder.names() == std::vector<std::string>{"global_step2", "latest"});
}

}  // namespace
}  // namespace tensorctl::testing
