#include "support/expected.h"

namespace tensorctl::testing {
namespace {

TEST_CASE("rank files: the pieces give the tensors that torch gathers") {
  const Checkpoint fsdp = check_fixture("pytorch_ranks/fsdp", "pytorch", VerifyStatus::ok);
  CHECK(fsdp.at("0.weight").storage == fsdp.at("2.weight").storage);
  check_fixture("pytorch_ranks/meshes", "pytorch", VerifyStatus::ok);
  check_fixture("pytorch_ranks/sharded", "pytorch", VerifyStatus::ok);

  const Checkpoint optimizer = load(fixture("pytorch_ranks/fsdp/optim_world_size_2"));
  CHECK(read_values<float>(optimizer.at("state.0.exp_avg")) == std::vector<float>(15, 1));
}

TEST_CASE("rank files: one of them names the folder, and can be salvaged as pieces") {
  const fs::path folder = fixture("pytorch_ranks/fsdp");
  const fs::path file = folder / "model_world_size_2_rank_1.pt";
  check_error(ErrorCode::invalid_argument, "all ranks: " + folder.string(), [&] { std::ignore = load(file); });
  const Checkpoint pieces = load(file, {.salvage = true});
  CHECK(*pieces.at("0.weight").placement == Placement{{5, 3}, {3, 0}});
  CHECK(bytes_of(pieces.at("0.weight")) == bytes_of(load(folder).at("0.weight")).substr(9 * sizeof(float)));
  CHECK(pieces.origin.unread.size() == 1);
}

TEST_CASE("rank files: log and prune find the model in each of verl's steps") {
  const TemporaryFolder run;
  for (const char* step : {"global_step_10", "global_step_20"}) {
    fs::create_directory(run / step);
    fs::copy(fixture("pytorch_ranks/fsdp"), run / step / "actor", fs::copy_options::recursive);
  }
  fs::copy(fixture("pytorch_ranks/fsdp"), run / "global_step_20/critic", fs::copy_options::recursive);
  const LogReport log = log_run(run.path());
  CHECK(log.first_bad() == nullptr);
  CHECK(log.steps.at(1).unread.size() == log.steps.at(0).unread.size() + 1);
  CHECK(log.steps.at(1).unread.back().file.ends_with("critic"));
  CHECK(log.steps.at(1).relative_l2 == 0);
  check_error(ErrorCode::invalid_argument, "is one checkpoint",
              [&] { std::ignore = log_run(run / "global_step_10/actor"); });
  check_error(ErrorCode::not_found, "such as \"actor\"", [&] { std::ignore = load(run / "global_step_10"); });
  write_as(checkpoint_of({make_tensor<float>("generator", {1}, {0})}), run / "global_step_10/data.pt");
  check_error(ErrorCode::invalid_argument, "step of verl",
              [&] { write_as(load(run / "global_step_10"), run / "model/"); });

  write_file(run / "latest_checkpointed_iteration.txt", "10");
  CHECK(prune(run.path(), {.retention = {.keep_last = 1}}).removed.empty());
  fs::remove(run / "latest_checkpointed_iteration.txt");
  CHECK(prune(run.path(), {.retention = {.keep_last = 1}}).removed.size() == 1);
  CHECK(run.names() == std::vector<std::string>{"global_step_20"});
}

TEST_CASE("rank files: a conversion to a folder takes verl's config and tokenizer, and names what it leaves") {
  const TemporaryFolder folder;
  fs::copy(fixture("pytorch_ranks/fsdp"), folder / "actor");
  fs::create_directory(folder / "actor/huggingface");
  write_file(folder / "actor/huggingface/config.json", R"({"dtype": "float32"})");
  write_file(folder / "actor/huggingface/tokenizer.json", "{}");
  write_file(folder / "actor/fsdp_config.json", "{}");
  const ConvertReport report = convert(load(folder / "actor"), folder / "out/", {.cast = DType::bf16});
  CHECK(report.copied == std::vector<std::string>{"config.json", "tokenizer.json"});
  CHECK(contains(read_file(folder / "out/config.json"), "bfloat16"));
  CHECK(report.notes.back() == "left out the files beside the weights: \"fsdp_config.json\"");

  fs::create_directory(folder / "actor/lora_adapter");
  fs::copy(folder / "out/model.safetensors", folder / "actor/lora_adapter/adapter_model.safetensors");
  write_file(folder / "actor/lora_adapter/adapter_config.json", "{}");
  std::ignore = convert(load(folder / "actor"), folder / "all/", {.keep_training_state = true});
  for (const char* name : {"config.json", "lora_adapter/adapter_config.json", "optim_world_size_2_rank_1.pt"})
    CHECK(fs::exists(folder / "all" / name));
}

TEST_CASE("rank files: a sum blocks only itself, and a copy that differs is unread") {
  const Checkpoint checkpoint = load(fixture("pytorch_ranks/partial"));
  check_blocked(checkpoint, "sum", ErrorCode::unsupported, "Partial");
  CHECK(read_values<float>(checkpoint.at("w")) == counting(4));
  CHECK(contains(checkpoint.origin.unread.back().detail, "\"own\""));
}

TEST_CASE("rank files: what is wrong with a set is named") {
  const TemporaryFolder folder;
  SUBCASE("a missing rank") {
    copy_fixtures("pytorch_ranks/meshes", folder);
    for (const std::string rank : {"3", "0"}) {
      fs::remove(folder / ("model_world_size_4_rank_" + rank + ".pt"));
      check_refused(folder.path(), ErrorCode::not_found, "rank " + rank + ", is missing");
    }
  }
  SUBCASE("a missing rank that no name tells of") {
    copy_fixtures("pytorch_ranks/sharded", folder);
    fs::remove(folder / "rank01.pth");
    check_refused(folder.path(), ErrorCode::corrupt, "there is a gap");
  }
  SUBCASE("a cut-off file") {
    copy_fixtures("pytorch_ranks/fsdp", folder);
    cut_file(folder / "optim_world_size_2_rank_1.pt");
    CHECK((verify(folder.path()).status == VerifyStatus::damaged));
    cut_file(folder / "model_world_size_2_rank_1.pt");
    check_refused(folder.path(), ErrorCode::corrupt, "cut off");
  }
}

TEST_CASE("rank files: whole models under such names stay checkpoints of their own") {
  const TemporaryFolder folder;
  for (const std::string name : {"rank0.pt", "rank1.pt"})
    write_as(checkpoint_of({make_tensor("w", {2}, counting(2))}), folder / name);
  check_error(ErrorCode::invalid_argument, "several checkpoints", [&] { std::ignore = load(folder.path()); });
}

}  // namespace
}  // namespace tensorctl::testing
