// A ShardedTensor states its boxes. Those of a DTensor follow from its placements and the rank's place in the mesh.
#include "formats/pytorch/ranks/rank_pieces.h"

#include <algorithm>

#include "core/checked.h"
#include "core/storages.h"

namespace tensorctl::pytorch {
namespace {

using pickle::Kind;
using PickleNode = pickle::Node;

/// Strided placements on several axes multiply.
constexpr std::size_t most_boxes = 4096;

/// Consecutive indexes of one axis.
struct IndexRun {
  std::int64_t begin = 0;
  std::int64_t size = 0;
};
using IndexRuns = std::vector<IndexRun>;

std::int64_t total_size(const IndexRuns& runs) {
  std::int64_t total = 0;
  for (const IndexRun run : runs) total += run.size;
  return total;
}

void append_run(IndexRuns& runs, IndexRun run) {
  if (!runs.empty() && runs.back().begin + runs.back().size == run.begin) {
    runs.back().size += run.size;
  } else {
    runs.push_back(run);
  }
  if (runs.size() > most_boxes) fail(ErrorCode::unsupported, "its placements cut it into too many pieces");
}

/// What torch.chunk gives as piece `index` of `count`: the late ones are short or empty.
IndexRuns chunk_of(const IndexRuns& runs, std::int64_t index, std::int64_t count) {
  const auto step = divide_rounding_up(static_cast<std::uint64_t>(total_size(runs)), static_cast<std::uint64_t>(count));
  auto skipped = static_cast<std::int64_t>(checked_mul(step, static_cast<std::uint64_t>(index)));
  auto wanted = static_cast<std::int64_t>(step);
  IndexRuns taken;
  for (const IndexRun run : runs) {
    const std::int64_t start = std::min(skipped, run.size);
    const std::int64_t size = std::min(wanted, run.size - start);
    if (size != 0) append_run(taken, {run.begin + start, size});
    skipped -= start;
    wanted -= size;
  }
  return taken;
}

std::string_view short_class(const PickleNode& object) {
  return object.callee().substr(object.callee().rfind('.') + 1);
}

/// With __slots__, a state is the pair of the dict and the slots.
const PickleNode* find_in_state(const PickleNode* state, std::string_view key) {
  if (state == nullptr) return nullptr;
  if (state->kind != Kind::tuple) return state->find(key);
  for (const PickleNode* part : state->items) {
    if (const PickleNode* found = part->kind == Kind::dict ? part->find(key) : nullptr) return found;
  }
  return nullptr;
}

const PickleNode* find_attribute(const PickleNode& object, std::string_view key) {
  return object.call != nullptr ? find_in_state(object.call->state, key) : nullptr;
}

const PickleNode& required(const PickleNode* found, std::string_view key) {
  if (found == nullptr)
    fail(ErrorCode::unsupported, "it lacks the attribute {} (another version of torch?)", quote(key));
  return *found;
}

const PickleNode& attribute(const PickleNode& object, std::string_view key) {
  return required(find_attribute(object, key), key);
}

/// A flattened axis of a mesh is a tuple of the sizes that it was made of.
std::int64_t mesh_axis_size(const PickleNode& size, unsigned depth = 0) {
  constexpr unsigned deepest = 2;
  constexpr std::size_t most_axes = 64;
  if (const PickleNode* shape = depth < deepest ? find_attribute(size, "shape") : nullptr)
    return mesh_axis_size(*shape, depth + 1);
  if (size.kind != Kind::tuple || size.items.size() > most_axes || depth > deepest) return size.as_integer();
  std::uint64_t product = 1;
  for (const PickleNode* part : size.items)
    product = checked_mul(product, static_cast<std::uint64_t>(mesh_axis_size(*part, depth + 1)));
  return static_cast<std::int64_t>(product);
}

class PieceReader {
 public:
  PieceReader(TensorRebuilder& rebuilder, const Limits& limits, RankPieces& result)
      : rebuilder_(rebuilder), limits_(limits), result_(result), shape_(result.whole.shape) {}

  void read_dtensor(const PickleNode& state) {
    const Tensor local = tensor_in(required(find_in_state(&state, "_local_tensor"), "_local_tensor"));
    const PickleNode& spec = required(find_in_state(&state, "_spec"), "_spec");
    const PickleNode& mesh = attribute(spec, "mesh");
    const PickleNode& position = attribute(mesh, "_coordinate_on_dim");
    // This rank is outside the mesh.
    if (position.kind == Kind::none) return;
    const Shape coordinates = shape_in(position);
    const Shape sizes = mesh_shape(mesh);
    const auto placements = attribute(spec, "placements").as_sequence();
    if (coordinates.size() != sizes.size() || placements.size() != sizes.size())
      fail(ErrorCode::corrupt, "its placements do not fit its mesh of {}", shape_text(sizes));
    require_usual_order(spec, placements);

    std::vector<IndexRuns> axes;
    for (const std::int64_t size : shape_) axes.push_back({{0, size}});
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
      if (coordinates[axis] < 0 || coordinates[axis] >= sizes[axis])
        fail(ErrorCode::corrupt, "its place {} is outside its mesh of {}", shape_text(coordinates), shape_text(sizes));
      apply(*placements[axis], coordinates[axis], sizes[axis], axes);
    }
    Shape expected;
    for (const IndexRuns& runs : axes) expected.push_back(total_size(runs));
    if (element_count(expected) == 0 && local.element_count() == 0) return;
    if (expected != local.shape) {
      fail(ErrorCode::unsupported, "a rank's piece is {}, where its placements give {}", shape_text(local.shape),
           shape_text(expected));
    }
    add_boxes(local, axes);
  }

  /// The state starts with this rank's list of shards.
  void read_sharded_tensor(const PickleNode& state) {
    for (const PickleNode* shard : state.as_sequence(1)[0]->as_sequence()) {
      Tensor local = tensor_in(attribute(*shard, "tensor"));
      if (local.element_count() == 0) continue;
      if (result_.pieces.size() == most_boxes) fail(ErrorCode::unsupported, "one rank has too many pieces of it");
      result_.pieces.push_back({std::move(local), shape_in(attribute(attribute(*shard, "metadata"), "shard_offsets"))});
    }
  }

 private:
  [[nodiscard]] Shape shape_in(const PickleNode& sizes) const {
    check_limit(sizes.as_sequence().size(), limits_.max_rank, "the rank", "max_rank");
    return sizes.as_integers();
  }

  Tensor tensor_in(const PickleNode& node) {
    std::optional<RebuiltTensor> found = rebuilder_.find(node);
    if (!found || found->tensor.dtype != result_.whole.dtype || found->tensor.sparse || found->tensor.quantization ||
        !info(found->tensor.dtype).is_addressable()) {
      fail(ErrorCode::unsupported, "a rank's piece of it is no plain {} tensor", to_string(result_.whole.dtype));
    }
    validate(found->tensor, limits_);
    found->tensor.residue = {};
    return std::move(found->tensor);
  }

  /// Up to torch 2.8 a mesh is a tensor of ranks. Later it has a layout.
  Shape mesh_shape(const PickleNode& mesh) {
    const PickleNode* layout = find_attribute(mesh, "_layout");
    if (layout == nullptr) {
      const std::optional<RebuiltTensor> ranks = rebuilder_.find(attribute(mesh, "mesh"));
      if (!ranks) fail(ErrorCode::corrupt, "its mesh is no tensor of ranks");
      return ranks->tensor.shape;
    }
    const PickleNode* axes = find_attribute(*layout, "axes");
    const PickleNode& sizes = axes != nullptr ? *axes : attribute(*layout, "shape");
    if (sizes.kind == Kind::integer) return {sizes.number};
    check_limit(sizes.as_sequence().size(), limits_.max_rank, "the rank of its mesh", "max_rank");
    Shape shape;
    for (const PickleNode* size : sizes.as_sequence()) shape.push_back(mesh_axis_size(*size));
    return shape;
  }

  /// A spec can ask for its mesh axes to cut in another order. Under FSDP that only restates a strided placement.
  static void require_usual_order(const PickleNode& spec, std::span<const PickleNode* const> placements) {
    const PickleNode* order = find_attribute(spec, "shard_order");
    const auto is_strided = [](const PickleNode* placement) { return short_class(*placement) == "_StridedShard"; };
    if (order == nullptr || order->kind != Kind::tuple || std::any_of(placements.begin(), placements.end(), is_strided))
      return;
    for (const PickleNode* entry : order->items) {
      // An entry is a tensor's axis, and the mesh axes that cut it.
      const Shape mesh_axes = entry->arguments(2)[1]->as_integers();
      if (!std::is_sorted(mesh_axes.begin(), mesh_axes.end()))
        fail(ErrorCode::unsupported, "its mesh axes cut it in the order {}, which is not read", shape_text(mesh_axes));
    }
  }

  void apply(const PickleNode& placement, std::int64_t index, std::int64_t count, std::vector<IndexRuns>& axes) const {
    const std::string_view kind = short_class(placement);
    if (kind == "Replicate") return;
    if (kind != "Shard" && kind != "_StridedShard")
      fail(ErrorCode::unsupported, "its placement {} does not make the ranks' values pieces of it", quote(kind));
    const std::int64_t dim = attribute(placement, "dim").as_integer();
    if (dim < -std::ssize(shape_) || dim >= std::ssize(shape_))
      fail(ErrorCode::corrupt, "it is cut along axis {}, which {} does not have", dim, shape_text(shape_));
    IndexRuns& runs = axes[static_cast<std::size_t>(dim < 0 ? dim + std::ssize(shape_) : dim)];

    const std::int64_t parts = kind == "Shard" ? 1 : attribute(placement, "split_factor").as_integer();
    if (parts < 1 || parts > static_cast<std::int64_t>(most_boxes))
      fail(ErrorCode::unsupported, "its split factor of {} is out of range", parts);
    IndexRuns taken;
    for (std::int64_t part = 0; part < parts; ++part) {
      for (const IndexRun run : chunk_of(chunk_of(runs, part, parts), index, count)) append_run(taken, run);
    }
    runs = std::move(taken);
  }

  /// One for each choice of a run on each axis.
  void add_boxes(const Tensor& local, const std::vector<IndexRuns>& axes) {
    const Shape strides = local.strides.empty() ? row_major_strides(local.shape) : local.strides;
    const std::int64_t width = info(local.dtype).block_bytes;
    std::vector<RankPiece> boxes = {{local, Shape(axes.size())}};
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      if (boxes.size() * axes[axis].size() > most_boxes)
        fail(ErrorCode::unsupported, "its placements cut it into too many pieces");
      for (RankPiece& box : std::exchange(boxes, {})) {
        for (const IndexRun run : axes[axis]) {
          box.start[axis] = run.begin;
          if (axes[axis].size() == 1) {
            boxes.push_back(box);
            continue;
          }
          box.values.strides = strides;
          box.values.shape[axis] = run.size;
          boxes.push_back(box);
          box.values.byte_offset += static_cast<std::uint64_t>(run.size) * static_cast<std::uint64_t>(strides[axis]) *
                                    static_cast<std::uint64_t>(width);
        }
      }
    }
    result_.pieces = std::move(boxes);
  }

  TensorRebuilder& rebuilder_;
  const Limits& limits_;
  RankPieces& result_;
  const Shape& shape_;
};

/// The tensors in a mesh list ranks, and are no weights.
void account_for_mesh(const PickleNode& spec, TensorRebuilder& rebuilder, SeenNodes& seen) {
  for (std::vector<const PickleNode*> pending = {&spec}; !pending.empty();) {
    const PickleNode* node = pending.back();
    pending.pop_back();
    if (node == nullptr || node->kind < Kind::tuple || !seen.insert(node).second || rebuilder.find(*node)) continue;
    pending.insert(pending.end(), node->items.begin(), node->items.end());
    if (node->call != nullptr) pending.push_back(node->call->state);
  }
}

}  // namespace

bool is_distributed_tensor(const pickle::Node& node) {
  if (node.callee() != "torch._tensor._rebuild_from_type_v2" || node.arguments(0).size() != 4) return false;
  const std::string_view type = node.arguments(4)[1]->text;
  return type.starts_with("torch.distributed.") && (type.ends_with(".DTensor") || type.ends_with(".ShardedTensor"));
}

RankPieces read_rank_pieces(const pickle::Node& node, TensorRebuilder& rebuilder, const Limits& limits,
                            SeenNodes& seen) {
  // The arguments are a function, the class, that function's (class, dtype, full shape, ...), and the state.
  const auto arguments = node.arguments(4);
  const auto described = arguments[2]->as_sequence(3);
  check_limit(described[2]->as_sequence().size(), limits.max_rank, "the rank", "max_rank");
  RankPieces result{.whole = {.dtype = torch_dtype(*described[1]), .shape = described[2]->as_integers()}};
  if (result.whole.element_count() != 0) {
    result.whole.storage = unreadable_storage(
        result.whole.byte_size(),
        Error(ErrorCode::invalid_argument, "the file has only one rank's piece of this distributed tensor"));
  }
  const PickleNode& state = *arguments[3];
  if (const PickleNode* spec = find_in_state(&state, "_spec")) account_for_mesh(*spec, rebuilder, seen);
  try {
    PieceReader reader(rebuilder, limits, result);
    arguments[1]->text.ends_with(".DTensor") ? reader.read_dtensor(state) : reader.read_sharded_tensor(state);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    result.pieces.clear();
    result.problem = error;
  }
  return result;
}

}  // namespace tensorctl::pytorch
