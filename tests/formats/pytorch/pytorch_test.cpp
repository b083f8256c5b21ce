// What torch itself writes and reads is in tests/peers. These are the files that it would never write.
#include "containers/pickle/big_integers.h"
#include "containers/zip/zip_writer.h"
#include "support/fixtures.h"

namespace tensorctl::testing {
namespace {

using namespace std::string_literals;

std::string zip_of(const std::vector<std::pair<std::string, std::string>>& files) {
  std::vector<zip::NewMember> members;
  members.reserve(files.size());
  for (const auto& [name, content] : files) members.push_back({name, mapped(content)});
  StringSink sink;
  zip::write_archive(members, sink, 1);
  return sink.text;
}

/// Four floats of storage, of which `count` are viewed from `offset` on.
std::string tensor_pickle(char offset, char count) {
  return "\x80\2ctorch._utils\n_rebuild_tensor\n((\x8c\7storagectorch\nFloatStorage\n\x8c\0010\x8c\3cpuK\4tQK"s +
         offset + "K" + count + "\x85K\1\x85tR.";
}

std::string written_as(const Checkpoint& checkpoint, const std::string& name) {
  const TemporaryFolder folder;
  convert(checkpoint, folder / name, {.save = {.sync = false}});
  return read_file(folder / name);
}

TEST_CASE("pytorch: each kind of bad archive gets an error that names it") {
  const std::string values = raw(counting(4));
  const auto refused = [](ErrorCode code, std::string_view words, const std::string& file) {
    check_error(code, words, [&] { std::ignore = bytes_of(loaded(file).at("tensor")); });
  };
  std::string sound = zip_of({{"m/data.pkl", tensor_pickle(1, 3)}, {"m/data/0", values}});
  CHECK(bytes_of(loaded(sound).at("tensor")) == values.substr(4));
  refused(ErrorCode::corrupt, "outside its storage",
          zip_of({{"m/data.pkl", tensor_pickle(2, 3)}, {"m/data/0", values}}));
  refused(ErrorCode::corrupt, "\"data/0\" is missing", zip_of({{"m/data.pkl", tensor_pickle(0, 4)}}));
  refused(ErrorCode::corrupt, "has 15 bytes instead of 16",
          zip_of({{"m/data.pkl", tensor_pickle(0, 1)}, {"m/data/0", values.substr(1)}}));
  refused(ErrorCode::unsupported, "no checkpoint", zip_of({{"photo.jpg", "x"}}));
  refused(ErrorCode::corrupt, "cut off", sound.substr(0, sound.size() - 1));
  // The damage is outside the view, and so found only by confirming the whole record.
  sound[sound.find(values)] = 1;
  check_error(ErrorCode::corrupt, "CRC", [&] { std::ignore = read_values<float>(loaded(sound).at("tensor")); });
}

TEST_CASE("pytorch: a pickle that is too deep or multiplies itself is refused") {
  check_error(ErrorCode::limit, "max_nesting",
              [] { std::ignore = loaded("\x80\2N" + std::string(100'000, '\x85') + "."); });
  std::string bomb = "\x80\2Nq\0"s;
  for (int doubling = 0; doubling < 60; ++doubling) bomb += "h\0\x86q\0"s;
  check_error(ErrorCode::limit, "shared references",
              [&] { std::ignore = loaded(bomb + ".", {.limits = {.max_repeated_bytes = 1 << 20}}); });
  CHECK(to_string(loaded("\x80\2]q\0h\0a."s).metadata) == "[\"<container again>\"]");
}

TEST_CASE("pytorch: no changed byte and no cut gives other values or a crash") {
  Checkpoint original = checkpoint_of({make_tensor("w", {2, 3}, counting(6))});
  for (const std::string name : {"a.pt", "a.npz"}) {
    const std::string file = written_as(original, name);
    for (std::size_t position = 0; position < file.size(); ++position) {
      CAPTURE(position);
      CHECK(error_of([&] { std::ignore = loaded(file.substr(0, position)); }).code() != ErrorCode::io);
      std::string damaged = file;
      damaged[position] = static_cast<char>(~damaged[position]);
      try {
        const Checkpoint found = loaded(damaged);
        if (const Tensor* tensor = found.find("w")) CHECK((read_values<float>(*tensor) == counting(6)));
      } catch (const Error& error) {
        CHECK(error.code() != ErrorCode::io);
      }
    }
  }
}

TEST_CASE("pytorch: metadata cannot put a global into the output") {
  Checkpoint checkpoint;
  Value global = "os.system";
  global.exact_type = "global";
  checkpoint.metadata = List{{global, Object{"os.system", {"echo"}, nullptr}}};
  checkpoint.residue = {"pytorch", "\x80\2}\x8c\0cos\nsystem\n)Rs."s};
  CHECK(loaded(written_as(checkpoint, "a.pt")).origin.globals.empty());
}

TEST_CASE("pytorch: integers of any size keep their value") {
  CHECK(pickle::to_decimal("\0\0\0\0\0\0\0\0\xFF"s) == "-18446744073709551616");
  for (const std::string number : {"0", "-1", "128", "-128", "-129", "340282366920938463463374607431768211455"}) {
    CHECK(pickle::to_decimal(pickle::from_decimal(number)) == number);
  }
}

TEST_CASE("pytorch: a string tensor is refused by name") {
  const TemporaryFolder folder;
  check_error(ErrorCode::unsupported, "string",
              [&] { write_as(load(fixture("tensorflow/partitioned")), folder / "m.pt"); });
}

}  // namespace
}  // namespace tensorctl::testing
