// The pickle stack machine, which builds nodes instead of objects.
#include "containers/pickle/pickle_parser.h"

#include <algorithm>
#include <array>
#include <bit>

#include "containers/pickle/big_integers.h"
#include "containers/pickle/joblib_arrays.h"
#include "containers/pickle/pickle_lines.h"
#include "containers/pickle/pickle_opcodes.h"
#include "containers/pickle/pickle_stream.h"
#include "core/checked.h"
#include "core/storages.h"

namespace tensorctl::pickle {
namespace {

constexpr int highest_protocol = 5;
constexpr std::uint64_t many_values = 500'000;

/// A deflated pickle can be a thousand times its file, and each of its bytes can be a value.
std::uint64_t most_values_from(std::optional<std::uint64_t> archive_bytes, const Limits& limits) {
  constexpr std::uint64_t bytes_of_a_value = 128;
  std::uint64_t memory = 0;
  if (!archive_bytes || __builtin_mul_overflow(*archive_bytes, limits.max_expansion, &memory)) return UINT64_MAX;
  return memory / bytes_of_a_value + limits.max_repeated_bytes / bytes_of_a_value;
}

class Machine {
 public:
  Machine(const Storage& file, std::uint64_t offset, const Limits& limits, std::uint64_t most_values, Pickle& result)
      : stream_(file, offset, limits), limits_(limits), most_values_(most_values), result_(result) {}

  /// `file` must be the one that it reads.
  void leave_large_bytes_in(StoragePtr file) { file_ = std::move(file); }

  void run() {
    result_.root = run_to_stop();
    result_.byte_size = stream_.position();
  }

  const Node* run_to_stop() {
    for (Op op = stream_.read<Op>(); op != Op::stop; op = stream_.read<Op>()) {
      if (!push_scalar(op) && !build_container(op) && !record_call(op) && !read_line_op(op)) steer(op);
      // One byte can become a hundred in memory, so the rest of a long pickle is counted before it is built.
      if (values_ >= many_values && !std::exchange(has_counted_ahead_, true))
        check_value_count(stream_.fork(), values_, limits_);
    }
    return pop();
  }

  /// After run() has thrown: true if that was only for lack of bytes, after enough sense to rule out chance.
  [[nodiscard]] bool was_sound_so_far() const { return stream_.has_run_out() && (!memo_.empty() || stack_.size() > 2); }

 private:
  [[noreturn]] void reject(std::string_view problem) const {
    fail(ErrorCode::corrupt, "the pickle is damaged at byte {}: {}", stream_.position(), problem);
  }

  /// Everything that takes memory is counted, since a deflated pickle can be a thousand times its file.
  void count_value() {
    if (++values_ > limits_.max_values)
      check_limit(values_, limits_.max_values, "the number of pickled values", "max_values");
    if (values_ > most_values_)
      check_limit(values_, most_values_, "the number of values that inflate from so small a file", "max_expansion");
  }

  Node* make(Node node) { return &result_.nodes.emplace_back(std::move(node)); }

  void push(Node* node) {
    count_value();
    stack_.push_back(node);
  }

  Node* top() {
    if (stack_.size() == (marks_.empty() ? 0 : marks_.back())) reject("a value is missing");
    return stack_.back();
  }

  Node* pop() {
    Node* node = top();
    stack_.pop_back();
    return node;
  }

  std::vector<const Node*> pop_count(std::size_t count) {
    std::vector<const Node*> items(count);
    std::generate(items.rbegin(), items.rend(), [&] { return pop(); });
    return items;
  }

  std::vector<const Node*> pop_to_mark() {
    if (marks_.empty()) reject("a mark is missing");
    std::vector<const Node*> items = pop_count(stack_.size() - marks_.back());
    marks_.pop_back();
    return items;
  }

  /// Most numbers and constants recur, and share one node.
  void push_constant(Node*& known, Kind kind, std::int64_t number) {
    if (known == nullptr) known = make({.kind = kind, .number = number});
    push(known);
  }

  void push_integer(std::int64_t number) {
    if (number < 0 || number >= std::ssize(small_integers_))
      return push(make({.kind = Kind::integer, .number = number}));
    push_constant(small_integers_.at(static_cast<std::size_t>(number)), Kind::integer, number);
  }

  void push_text(Kind kind, std::string_view content) {
    push(make({.kind = kind, .text = result_.texts.emplace_back(content)}));
  }

  template <class Length>
  bool push_counted(Kind kind) {
    push_content(kind, stream_.read<Length>());
    return true;
  }

  void push_content(Kind kind, std::uint64_t byte_size) {
    constexpr std::uint64_t most_held_bytes = 1 << 16;
    if (!file_ || kind == Kind::text || byte_size <= most_held_bytes) return push_text(kind, stream_.take(byte_size));
    push(make({.kind = kind}));
    result_.left_in_file.emplace(top(), slice_storage(file_, stream_.skip(byte_size), byte_size));
  }

  void read_joblib_elements(Node& array) {
    if (is_in_joblib_array_ || !array.call->appended.empty()) reject("a joblib array is inside another");
    has_counted_ahead_ = true;
    if (const std::optional<std::uint64_t> byte_size = find_joblib_byte_size(array, limits_)) {
      if (has_joblib_padding(array)) stream_.take(stream_.read<std::uint8_t>());
      push_content(Kind::bytes, *byte_size);
      array.call->appended.push_back(pop());
      return;
    }
    // A pickle of its own follows, and its array takes this one's place.
    auto outer = std::tuple(std::exchange(stack_, {}), std::exchange(marks_, {}), std::exchange(memo_, {}));
    is_in_joblib_array_ = true;
    const Node& inner = *run_to_stop();
    if (inner.kind != Kind::call) reject("a joblib array of objects is no array");
    array = inner;
    is_in_joblib_array_ = false;
    // The copy stands for it in the tree.
    inner.is_accounted_for = true;
    std::tie(stack_, marks_, memo_) = std::move(outer);
  }

  void push_long(std::uint64_t length) {
    if (length > most_integer_bytes) fail(ErrorCode::unsupported, "the pickle has an integer of {} bytes", length);
    const std::string_view bytes = stream_.take(length);
    if (length > sizeof(std::int64_t)) return push_text(Kind::big_integer, to_decimal(bytes));
    std::int64_t number = length != 0 && static_cast<signed char>(bytes.back()) < 0 ? -1 : 0;
    std::copy(bytes.begin(), bytes.end(), reinterpret_cast<char*>(&number));
    push_integer(number);
  }

  bool push_scalar(Op op) {
    switch (op) {
        // clang-format off
      case Op::none: push_constant(none_, Kind::none, 0); return true;
      case Op::true_value: push_constant(true_, Kind::boolean, 1); return true;
      case Op::false_value: push_constant(false_, Kind::boolean, 0); return true;
      case Op::uint1: push_integer(stream_.read<std::uint8_t>()); return true;
      case Op::uint2: push_integer(stream_.read<std::uint16_t>()); return true;
      case Op::int4: push_integer(stream_.read<std::int32_t>()); return true;
      case Op::long1: push_long(stream_.read<std::uint8_t>()); return true;
      case Op::long4: push_long(stream_.read<std::uint32_t>()); return true;
      case Op::text1: case Op::old_text1: return push_counted<std::uint8_t>(Kind::text);
      case Op::text4: case Op::old_text4: return push_counted<std::uint32_t>(Kind::text);
      case Op::text8: return push_counted<std::uint64_t>(Kind::text);
      case Op::bytes1: return push_counted<std::uint8_t>(Kind::bytes);
      case Op::bytes4: return push_counted<std::uint32_t>(Kind::bytes);
      case Op::bytes8: return push_counted<std::uint64_t>(Kind::bytes);
      case Op::bytearray8: return push_counted<std::uint64_t>(Kind::bytearray);
      // clang-format on
      case Op::float8:
        push(make({.kind = Kind::real,
                   .number = static_cast<std::int64_t>(__builtin_bswap64(stream_.read<std::uint64_t>()))}));
        return true;
      default: return false;
    }
  }

  bool push_container(Kind kind, std::vector<const Node*> items) {
    if (kind == Kind::dict && items.size() % 2 != 0) reject("a key has no value");
    push(make({.kind = kind, .items = std::move(items)}));
    return true;
  }

  /// Adds to the container on top, or to an object that acts as one.
  bool extend(Kind kind, const std::vector<const Node*>& items) {
    Node& target = *top();
    if (target.kind != kind && target.kind != Kind::call) reject("items are added to something that holds none");
    if (kind == Kind::dict && items.size() % 2 != 0) reject("a key has no value");
    std::vector<const Node*>& to =
        target.kind == Kind::call && kind != Kind::dict ? target.call->appended : target.items;
    to.insert(to.end(), items.begin(), items.end());
    return true;
  }

  bool build_container(Op op) {
    switch (op) {
        // clang-format off
      case Op::empty_tuple: push_constant(empty_tuple_, Kind::tuple, 0); return true;
      case Op::tuple1: return push_container(Kind::tuple, pop_count(1));
      case Op::tuple2: return push_container(Kind::tuple, pop_count(2));
      case Op::tuple3: return push_container(Kind::tuple, pop_count(3));
      case Op::tuple: return push_container(Kind::tuple, pop_to_mark());
      case Op::empty_list: return push_container(Kind::list, {});
      case Op::list: return push_container(Kind::list, pop_to_mark());
      case Op::empty_dict: return push_container(Kind::dict, {});
      case Op::dict: return push_container(Kind::dict, pop_to_mark());
      case Op::empty_set: return push_container(Kind::set, {});
      case Op::frozenset: return push_container(Kind::frozenset, pop_to_mark());
      case Op::append: return extend(Kind::list, pop_count(1));
      case Op::appends: return extend(Kind::list, pop_to_mark());
      case Op::set_item: return extend(Kind::dict, pop_count(2));
      case Op::set_items: return extend(Kind::dict, pop_to_mark());
      case Op::add_items: return extend(Kind::set, pop_to_mark());
      default: return false;
        // clang-format on
    }
  }

  Node* make_global(std::string_view module, std::string_view name) {
    if (module.size() + name.size() > longest_global) reject("a name is too long");
    // Protocol 2 uses the module names of Python 2.
    if (module == "__builtin__") module = "builtins";
    if (module == "copy_reg") module = "copyreg";
    return make({.kind = Kind::global, .text = *result_.globals.insert(text("{}.{}", module, name)).first});
  }

  Node* read_global() {
    const std::string module = stream_.line(longest_global);
    return make_global(module, stream_.line(longest_global));
  }

  bool push_call(const Node* callable, const Node* arguments, const Node* keywords = nullptr) {
    if (arguments->kind != Kind::tuple) reject("the arguments of a call are no tuple");
    // Before protocol 2 had an opcode for it, a function made the instance of a class.
    if (callable->text == "copyreg.__newobj__" && !arguments->items.empty()) {
      callable = arguments->items.front();
      arguments = make({.kind = Kind::tuple, .items = {arguments->items.begin() + 1, arguments->items.end()}});
    }
    push(make({.kind = Kind::call, .call = &result_.calls.emplace_back(Call{callable, arguments, keywords})}));
    return true;
  }

  void wrap_as_persistent_id() {
    push_container(Kind::persistent_id, pop_count(1));
    result_.persistent_ids.push_back(top());
  }

  /// A global that copyreg knows by a number, which only the program that wrote the pickle can resolve.
  void push_extension(std::uint32_t code) { push(make_global("copyreg", text("extension_{}", code))); }

  void push_decimal(std::string_view digits) {
    if (digits == "00") return push_constant(false_, Kind::boolean, 0);
    if (digits == "01") return push_constant(true_, Kind::boolean, 1);
    if (digits.ends_with('L')) digits.remove_suffix(1);
    if (!is_decimal(digits)) reject("an integer is malformed");
    if (const std::optional<std::int64_t> number = find_number<std::int64_t>(digits)) return push_integer(*number);
    push_text(Kind::big_integer, to_decimal(from_decimal(digits)));
  }

  template <class T>
  [[nodiscard]] T well_formed(std::optional<T> argument) const {
    if (!argument) reject("a line of text is malformed");
    return std::move(*argument);
  }

  template <class Number>
  Number read_number_line() {
    return well_formed(find_number<Number>(stream_.line(longest_global)));
  }

  /// Protocol 0 has only these. Python 2 also writes a 64-bit integer so in every protocol.
  bool read_line_op(Op op) {
    switch (op) {
      case Op::int_line:
      case Op::long_line: push_decimal(stream_.line()); return true;
      case Op::float_line:
        push(make({.kind = Kind::real, .number = std::bit_cast<std::int64_t>(read_number_line<double>())}));
        return true;
      case Op::old_text_line: push_text(Kind::text, well_formed(find_quoted_bytes(stream_.line()))); return true;
      case Op::text_line: push_text(Kind::text, well_formed(find_escaped_text(stream_.line()))); return true;
      case Op::put_line: remember(read_number_line<std::uint64_t>()); return true;
      case Op::get_line: recall(read_number_line<std::uint64_t>()); return true;
      case Op::persistent_id_line:
        push_text(Kind::text, stream_.line());
        wrap_as_persistent_id();
        return true;
      default: return false;
    }
  }

  /// Protocol 0 takes back a tuple that contains itself item by item, and then its mark.
  void discard() {
    count_value();
    if (!marks_.empty() && marks_.back() == stack_.size()) return marks_.pop_back();
    pop();
  }

  bool record_call(Op op) {
    if (op == Op::global) {
      push(read_global());
    } else if (op == Op::stack_global) {
      const auto parts = pop_count(2);
      push(make_global(parts[0]->as_text(), parts[1]->as_text()));
    } else if (op == Op::reduce || op == Op::new_object || op == Op::new_object_ex) {
      const Node* keywords = op == Op::new_object_ex ? pop() : nullptr;
      const Node* arguments = pop();
      push_call(pop(), arguments, keywords);
    } else if (op == Op::old_object || op == Op::old_instance) {
      std::vector<const Node*> items = pop_to_mark();
      if (op == Op::old_instance) items.insert(items.begin(), read_global());
      if (items.empty()) reject("an object has no class");
      push_call(items.front(), make({.kind = Kind::tuple, .items = {items.begin() + 1, items.end()}}));
    } else if (op == Op::build) {
      const Node* state = pop();
      if (top()->kind != Kind::call) reject("a state is given to something that is no object");
      top()->call->state = state;
      if (is_joblib_array(*top())) read_joblib_elements(*top());
    } else if (op == Op::persistent_id) {
      wrap_as_persistent_id();
    } else {
      return false;
    }
    return true;
  }

  void remember(std::uint64_t index) {
    // Picklers count up from 0 or 1, so this cannot make a small file take much memory.
    if (index > values_ + 256) reject("a reference has an absurd number");
    if (index >= memo_.size()) memo_.resize(index + 1);
    memo_[index] = top();
  }

  void recall(std::uint64_t index) {
    if (index >= memo_.size() || memo_[index] == nullptr) reject("a reference leads nowhere");
    push(memo_[index]);
  }

  void steer(Op op) {
    switch (op) {
        // clang-format off
      case Op::put1: return remember(stream_.read<std::uint8_t>());
      case Op::put4: return remember(stream_.read<std::uint32_t>());
      case Op::memoize: return remember(memo_.size());
      case Op::get1: return recall(stream_.read<std::uint8_t>());
      case Op::get4: return recall(stream_.read<std::uint32_t>());
      case Op::dup: return push(top());
      case Op::mark: count_value(); return marks_.push_back(stack_.size());
      case Op::pop: return discard();
      case Op::extension1: return push_extension(stream_.read<std::uint8_t>());
      case Op::extension2: return push_extension(stream_.read<std::uint16_t>());
      case Op::extension4: return push_extension(stream_.read<std::uint32_t>());
      case Op::pop_mark: pop_to_mark(); return;
      case Op::frame: stream_.read<std::uint64_t>(); return;
      // clang-format on
      case Op::proto:
        if (const int protocol = stream_.read<std::uint8_t>(); protocol > highest_protocol) {
          fail(ErrorCode::unsupported, "pickle protocol {} is newer than this reader", protocol);
        }
        return;
      case Op::next_buffer:
        fail(ErrorCode::unsupported, "the pickle's buffers were saved apart from it (with buffer_callback)");
      default: reject(text("{:#04x} is no opcode", static_cast<unsigned>(op)));
    }
  }

  ByteStream stream_;
  const Limits& limits_;
  std::uint64_t most_values_;
  Pickle& result_;
  StoragePtr file_;
  bool has_counted_ahead_ = false;
  bool is_in_joblib_array_ = false;
  std::uint64_t values_ = 0;
  std::vector<Node*> stack_;
  std::vector<std::size_t> marks_;
  std::vector<Node*> memo_;
  std::array<Node*, 1025> small_integers_{};
  Node* none_ = nullptr;
  Node* true_ = nullptr;
  Node* false_ = nullptr;
  Node* empty_tuple_ = nullptr;
};

}  // namespace

bool starts_as_pickle(std::string_view head) {
  return head.size() > 2 && static_cast<Op>(head[0]) == Op::proto && head[1] >= 2 && head[1] <= highest_protocol &&
         head[2] != 0;
}

bool starts_as_old_pickle(std::string_view head) {
  // A container, a global, or the number with which torch's legacy format starts.
  if (head.find_first_of("(}]cL") != 0) return false;
  const StoragePtr bytes = borrow_storage(as_bytes(head));
  const Limits limits;
  Pickle unused;
  Machine machine(*bytes, 0, limits, UINT64_MAX, unused);
  try {
    machine.run();
    return true;
  } catch (const Error&) {
    return machine.was_sound_so_far();
  }
}

PicklePtr parse(const Storage& file, std::uint64_t offset, const Limits& limits,
                std::optional<std::uint64_t> archive_bytes) {
  auto pickle = std::make_shared<Pickle>();
  Machine(file, offset, limits, most_values_from(archive_bytes, limits), *pickle).run();
  return pickle;
}

PicklePtr parse_in_place(const StoragePtr& file, std::uint64_t offset, const Limits& limits) {
  auto pickle = std::make_shared<Pickle>();
  Machine machine(*file, offset, limits, UINT64_MAX, *pickle);
  machine.leave_large_bytes_in(file);
  machine.run();
  return pickle;
}

}  // namespace tensorctl::pickle
