#include "support/fixtures.h"
#include "support/rank_sets.h"

namespace tensorctl::testing {
namespace {

TEST_CASE("rank set: the index commits the set, and replaces the one before") {
  const TemporaryFolder folder;
  const rank_set::SetIndex first = write_ranks(folder.path());
  check_error(ErrorCode::not_found, "incomplete", [&] { (void)load(folder.path()); });
  rank_set::commit(folder.path(), first, false);
  rank_set::commit(folder.path(), write_ranks(folder.path()), false);
  CHECK(folder.names().size() == 3);
  const Checkpoint whole = load(folder.path());
  CHECK(read_values<float>(whole.at("model.w")) == counting(4));
  CHECK(*whole.metadata.find("step") == Value(7));
  CHECK(verify(folder.path()).status == VerifyStatus::ok);
}

TEST_CASE("rank set: the golden folder has its contents") {
  const Checkpoint whole = load(fixture("golden/rank_set"));
  CHECK(read_values<float>(whole.at("model.w")) == counting(4));
  CHECK(whole.at("model.w").shape == Shape{2, 2});
  CHECK(*whole.metadata.find("step") == Value(7));
  CHECK(verify(fixture("golden/rank_set")).status == VerifyStatus::ok);
}

TEST_CASE("rank set: the golden folder of version 2 has its contents, through its base") {
  const Checkpoint whole = load(fixture("golden/rank_chain/second"));
  std::vector<float> expected = counting(2048);
  expected.front() = expected.back() = -1;
  CHECK(read_values<float>(whole.at("w")) == expected);
  CHECK(!whole.origin.bases.empty());
  CHECK(verify(fixture("golden/rank_chain/second")).status == VerifyStatus::ok);
}

TEST_CASE("rank set: every flipped byte and every cut of the index is reported") {
  const TemporaryFolder folder;
  const std::string good = rank_set::encode_index(write_ranks(folder.path()));
  for (std::size_t position = 0; position < good.size(); ++position) {
    CAPTURE(position);
    std::string flipped = good;
    flipped[position] ^= 1;
    for (const std::string& bad : {flipped, good.substr(0, position)}) {
      write_file(folder / "index.tcset", bad);
      CHECK(verify(folder.path()).status == VerifyStatus::damaged);
    }
  }
}

TEST_CASE("rank set: an index that does not fit its files is refused") {
  const TemporaryFolder folder;
  rank_set::SetIndex index = write_ranks(folder.path());
  std::vector<rank_set::SetPiece>& pieces = index.entries[0].pieces;
  const auto check_refused = [&](std::string_view words) {
    write_file(folder / "index.tcset", rank_set::encode_index(index));
    check_error(ErrorCode::corrupt, words, [&] { (void)load(folder.path()); });
  };
  SUBCASE("a gap") {
    pieces.pop_back();
    check_error(ErrorCode::corrupt, "gap", [&] { rank_set::commit(folder.path(), index, false); });
    check_refused("gap");
  }
  SUBCASE("an overlap") {
    pieces[1].start = {0, 0};
    check_refused("overlap");
  }
  SUBCASE("one tensor for two pieces") {
    pieces[1].file = 0;
    check_refused("twice");
  }
  SUBCASE("a file that is not listed") {
    pieces[1].file = 2;
    check_refused("file 2 of 2");
  }
  SUBCASE("another dtype") {
    index.entries[0].dtype = DType::i32;
    check_refused("expects");
  }
  SUBCASE("a value that is not there") {
    index.entries[1].name = "epoch";
    check_refused("epoch");
  }
  SUBCASE("files that changed places") {
    std::swap(index.files[0].name, index.files[1].name);
    check_refused("another save");
  }
  SUBCASE("a file outside the folder") {
    index.files[0].name = "../" + index.files[0].name;
    check_refused("outside");
  }
}

}  // namespace
}  // namespace tensorctl::testing
