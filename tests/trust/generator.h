// Seeded random checkpoints, metadata and graphs.
#pragma once

#include "support/support.h"

namespace tensorctl::testing {

class Generator {
 public:
  explicit Generator(std::uint64_t seed, bool makes_empty_tensors = true)
      : random_(seed), makes_empty_tensors_(makes_empty_tensors) {}

  std::int64_t below(std::int64_t bound) {
    return static_cast<std::int64_t>(random_() % static_cast<std::uint64_t>(bound));
  }
  bool one_in(std::int64_t count) { return below(count) == 0; }

  template <class T>
  const T& among(const std::vector<T>& items) {
    return items[random_() % items.size()];
  }

  /// Any bit patterns, in views of any kind, some of them on one buffer.
  Checkpoint tensors(const std::vector<DType>& dtypes) {
    Checkpoint checkpoint;
    for (std::int64_t buffers = 1 + below(4); buffers > 0; --buffers) {
      const DType dtype = among(dtypes);
      const std::int64_t count = one_in(6) ? 20'000 : 400;
      std::string bytes = random_bytes(byte_size(dtype, Shape{count}), one_in(3) ? 1 : random_());
      if (dtype == DType::boolean || one_in(4)) {
        for (char& byte : bytes) byte = static_cast<char>(byte & 1);
      }
      const Tensor whole = make_tensor("", dtype, {count}, one_in(2) ? mapped(bytes) : unmapped(bytes));
      for (std::int64_t views = 1 + below(3); views > 0; --views) {
        Tensor tensor = one_in(4) ? whole : view(whole);
        tensor.name =
            "layer" + std::to_string(checkpoint.tensors().size()) + among<std::string>({"", ".w", "/\xc3\xa9 b"});
        if (one_in(5)) checkpoint.add(tensor.tied_as(tensor.name + "_tied"));
        checkpoint.add(std::move(tensor));
      }
    }
    return checkpoint;
  }

  Value tree(int depth) {
    switch (below(depth == 0 ? 6 : 9)) {
      case 0: return {};
      case 1: return one_in(2);
      case 2: return static_cast<std::int64_t>(random_()) >> below(64);
      case 3: return static_cast<double>(below(1000) - 500) / 7;
      case 4: return word();
      case 5: return Blob{random_bytes(static_cast<std::size_t>(1 + below(5)), random_())};
      case 6: return List{trees(depth - 1)};
      case 7: return Tuple{trees(depth - 1)};
      default: {
        Map map;
        for (Value& value : trees(depth - 1))
          map.entries.push_back({one_in(2) ? Value(std::ssize(map.entries)) : Value(word()), std::move(value)});
        return map;
      }
    }
  }

  Graph graph(int depth) {
    Graph result{.name = word(), .inputs = {word()}};
    std::vector<std::string> edges = result.inputs;
    for (std::int64_t count = 1 + below(4); count > 0; --count) {
      Node node{among<std::string>({"Add", "Loop"}), {among(edges), among(edges)}, {word()}, word()};
      if (one_in(2)) node.attributes.push_back({word(), tree(2)});
      if (depth > 0 && one_in(2)) node.attributes.push_back({word(), {}, {graph(depth - 1)}});
      edges.push_back(node.outputs[0]);
      result.nodes.push_back(std::move(node));
    }
    result.outputs = {edges.back()};
    if (depth > 0 && one_in(3)) result.functions.push_back(graph(depth - 1));
    return result;
  }

 private:
  std::string word() { return "w" + std::to_string(words_++); }

  std::vector<Value> trees(int depth) {
    std::vector<Value> values;
    for (std::int64_t count = below(4); count > 0; --count) values.push_back(tree(depth));
    return values;
  }

  Tensor view(const Tensor& whole) {
    Shape shape;
    Shape strides;
    for (std::int64_t rank = below(4); rank > 0; --rank) {
      shape.push_back(makes_empty_tensors_ && one_in(20) ? 0 : 1 + below(4));
      strides.push_back(one_in(8) ? -below(12) : below(12));
    }
    if (element_count(shape) == 0) return {.dtype = whole.dtype, .shape = shape};
    return view_of(whole, "", shape, one_in(3) ? Shape() : strides, static_cast<std::uint64_t>(150 + below(100)));
  }

  std::mt19937_64 random_;
  bool makes_empty_tensors_;
  int words_ = 0;
};

}  // namespace tensorctl::testing
