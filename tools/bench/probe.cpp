// Times library calls that have no command. Prints seconds: ours, and then those of memcpy where that is the peer.
#include <tensorctl/reader.h>
#include <tensorctl/tensorctl.h>

#include <chrono>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <map>
#include <random>
#include <thread>

namespace tc = tensorctl;

namespace {

double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

std::vector<float> weights(std::size_t count) {
  std::minstd_rand random(1);
  std::uniform_real_distribution<float> spread(-0.05F, 0.05F);
  std::vector<float> values(count);
  for (float& value : values) value = spread(random);
  return values;
}

void beside_memcpy(const std::string& work, tc::Encoding16 encoding, int rounds) {
  constexpr std::size_t input_bytes = 64 << 20;
  const std::vector<float> floats = weights(input_bytes / (work == "add" ? 2 : 4));
  tc::Split16Tensor addends(floats.size(), 1, encoding);
  tc::Split16Tensor target(floats.size(), 4, encoding);
  addends.compress(floats);
  const tc::Bytes input = work == "add" ? tc::Bytes(addends.splits().front()) : std::as_bytes(std::span(floats));
  std::vector<std::byte> copy(input_bytes);
  for (int round = 0; round < rounds; ++round) {
    const double ours = seconds_of([&] { work == "add" ? target.add(input) : target.compress(floats); });
    std::printf("%g %g\n", ours, seconds_of([&] { std::memcpy(copy.data(), input.data(), input_bytes); }));
  }
}

/// From tensors in the caller's memory, as safetensors' save_file starts.
void save_many(const std::string& path) {
  constexpr std::size_t count = 100'000;
  const std::vector<float> values = weights(count * 64);
  tc::Checkpoint checkpoint;
  for (std::size_t index = 0; index < count; ++index) {
    checkpoint.add(tc::borrow_tensor("layers." + std::to_string(index) + ".weight", {64},
                                     std::span(values).subspan(index * 64, 64)));
  }
  std::printf("%g\n", seconds_of([&] { tc::save(checkpoint, path, {.sync = false}); }));
}

class CountingSink final : public tc::Sink {
 public:
  void write(tc::Bytes bytes) override { size += bytes.size(); }

  std::uint64_t size = 0;
};

using ThreadedWork = std::function<void(unsigned threads)>;

/// From memory and to nowhere.
ThreadedWork compressing(const std::string& path) {
  return [checkpoint = tc::load(path, {.map = true})](unsigned threads) {
    CountingSink sink;
    tc::save(checkpoint, sink, {.compression = tc::Compression::fast, .threads = threads});
  };
}

/// From memory, verified, a tensor at a time into one buffer. The allocator recycles ZipNN's outputs in the same way.
ThreadedWork decompressing(const std::string& path) {
  std::vector<char> file(std::filesystem::file_size(path));
  std::ifstream(path, std::ios::binary).read(file.data(), std::ssize(file));
  return [file = std::move(file), values = std::vector<std::byte>()](unsigned threads) mutable {
    const tc::Reader reader = tc::Reader::open_memory(std::as_bytes(std::span(file)), {.threads = threads});
    for (const tc::Tensor& tensor : reader.checkpoint().tensors()) {
      values.resize(std::max(values.size(), tensor.byte_size()));
      reader.read_into(tensor.name, std::span(values).first(tensor.byte_size()));
    }
  };
}

ThreadedWork coding(const std::string& work, const std::string& path) {
  ThreadedWork made = work == "compress" ? compressing(path) : decompressing(path);
  // Brings the pages in.
  made(1);
  return made;
}

/// Each line has the time on two threads, on one, and of two jobs side by side that share nothing but the machine.
void compare_threads(const std::string& work, const std::string& path, int rounds) {
  const ThreadedWork first = coding(work, path);
  const ThreadedWork second = coding(work, path);
  for (int round = 0; round < rounds; ++round) {
    const double two = seconds_of([&] { first(2); });
    const double one = seconds_of([&] { first(1); });
    const double both = seconds_of([&] {
      std::thread other(std::cref(second), 1);
      first(1);
      other.join();
    });
    std::printf("%g %g %g\n", two, one, both);
  }
}

/// Into fresh memory, as torch's contiguous() does.
void make_contiguous(const std::string& path) {
  const tc::Checkpoint checkpoint = tc::load(path, {.verify = false, .map = true});
  const auto work = [&] {
    for (const tc::Tensor& tensor : checkpoint.tensors()) {
      const std::unique_ptr<void, decltype(&std::free)> memory(std::malloc(tensor.byte_size()), std::free);
      tc::read_into(tensor, {static_cast<std::byte*>(memory.get()), tensor.byte_size()});
    }
  };
  work();
  std::printf("%g\n", seconds_of(work));
}

}  // namespace

int main(int count, char** words) {
  const std::vector<std::string> arguments(words + 1, words + count);
  const std::string& work = arguments.at(0);
  if (work == "save_many") {
    save_many(arguments.at(1));
  } else if (work == "contiguous") {
    make_contiguous(arguments.at(1));
  } else if (work == "compress" || work == "decompress") {
    const ThreadedWork coder = coding(work, arguments.at(1));
    std::printf("%g\n", seconds_of([&] { coder(static_cast<unsigned>(std::stoi(arguments.at(2)))); }));
  } else if (work == "threads") {
    compare_threads(arguments.at(1), arguments.at(2), std::stoi(arguments.at(3)));
  } else {
    const std::map<std::string, tc::Encoding16> encodings = {
        {"f16", tc::Encoding16::f16}, {"bf16", tc::Encoding16::bf16}, {"bigdl", tc::Encoding16::bigdl}};
    beside_memcpy(work, encodings.at(arguments.at(1)), std::stoi(arguments.at(2)));
  }
}
