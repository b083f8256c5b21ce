// The tables of `inspect`: tensors, statistics and the tree of modules.
#include <algorithm>
#include <array>
#include <cmath>

#include "render/folding.h"
#include "render/inspect_text.h"
#include "tensorctl/text.h"
#include "terminal/terminal.h"

namespace tensorctl::cli {
namespace {

constexpr std::size_t most_tensor_rows = 80;
constexpr std::size_t most_tree_rows = 60;
constexpr std::size_t most_tree_children = 40;
constexpr std::size_t longest_name = 120;

std::string storage_remark(const TensorSummary& tensor) {
  std::string remarks;
  const auto add = [&](std::string_view first, std::string_view second) {
    remarks.append(remarks.empty() ? "" : ", ").append(first).append(second);
  };
  if (tensor.shares) add("shares ", printable(*tensor.shares, 100));
  if (tensor.slices) {
    add(count_text(tensor.slices->count, "indexed slice"),
        tensor.slices->device.empty() ? "" : " from " + printable(tensor.slices->device, 40));
    if (!tensor.slices->has_dense_shape) add("no dense shape", "");
  } else if (tensor.sparse) {
    add("sparse ", to_string(*tensor.sparse));
  }
  if (tensor.encoding.stored_dtype && !tensor.shares) add("stored as ", to_string(*tensor.encoding.stored_dtype));
  return remarks;
}

/// Keeps the `count` heaviest in their order.
template <class T, class Weigh>
void keep_heaviest(std::vector<T>& items, std::size_t count, const Weigh& weigh) {
  if (items.size() <= count) return;
  std::vector<std::pair<std::uint64_t, std::size_t>> order;
  order.reserve(items.size());
  for (const T& item : items) order.emplace_back(~weigh(item), order.size());
  std::nth_element(order.begin(), order.begin() + static_cast<std::ptrdiff_t>(count), order.end());
  order.resize(count);
  std::sort(order.begin(), order.end(), [](const auto& left, const auto& right) { return left.second < right.second; });
  std::vector<T> kept;
  kept.reserve(count);
  for (const auto& [weight, position] : order) kept.push_back(std::move(items[position]));
  items = std::move(kept);
}

/// Heights follow the square root of the counts, so that thin tails stay visible.
std::string sparkline(const Histogram& histogram) {
  constexpr std::array<std::string_view, 9> bars = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  std::array<double, Histogram::most_bins / 2> cells{};
  const std::size_t bins_per_cell = histogram.bin_count > cells.size() ? 2 : 1;
  for (std::size_t bin = 0; bin < histogram.bin_count; ++bin)
    cells[bin / bins_per_cell] += static_cast<double>(histogram.counts[bin]);
  const double tallest = *std::max_element(cells.begin(), cells.end());
  std::string line;
  for (std::size_t cell = 0; cell * bins_per_cell < histogram.bin_count; ++cell)
    line += bars[static_cast<std::size_t>(std::ceil(8 * std::sqrt(cells[cell] / tallest)))];
  return line;
}

bool have_same_children(const Module& left, const Module& right) {
  return left.totals.bytes == right.totals.bytes && left.totals.parameters == right.totals.parameters &&
         std::equal(left.children.begin(), left.children.end(), right.children.begin(), right.children.end(),
                    [](const Module& a, const Module& b) { return a.name == b.name && have_same_children(a, b); });
}

class TreeLister {
 public:
  TreeLister(const Module& root, std::size_t depth, bool shows_all)
      : whole_bytes_(root.totals.bytes), shows_all_(shows_all) {
    list_children(root, "", 1, depth);
  }

  std::vector<std::vector<std::string>> rows;
  bool is_complete = true;

 private:
  /// Numbered siblings with the same contents are one branch.
  struct Branch {
    std::string name;
    const Module* module;
    std::uint64_t copies;
  };

  [[nodiscard]] std::vector<Branch> branches_of(const Module& parent) const {
    std::vector<const Module*> sorted;
    for (const Module& child : parent.children) sorted.push_back(&child);
    std::sort(sorted.begin(), sorted.end(),
              [](const Module* a, const Module* b) { return natural_less(a->name, b->name); });
    std::vector<Foldable> siblings;
    std::size_t kind = 0;
    for (std::size_t index = 0; index < sorted.size(); ++index) {
      if (!have_same_children(*sorted[index], *sorted[kind])) kind = index;
      siblings.push_back({sorted[index]->name, std::to_string(kind)});
    }
    std::vector<Branch> branches;
    for (Fold& fold : fold_names(siblings, !shows_all_))
      branches.push_back({std::move(fold.name), sorted[fold.members.front()], fold.members.size()});
    return branches;
  }

  void list_children(const Module& parent, const std::string& indent, std::uint64_t copies, std::size_t depth) {
    if (depth == 0) {
      is_complete = is_complete && parent.children.empty();
      return;
    }
    std::vector<Branch> branches = branches_of(parent);
    const std::size_t all_branches = branches.size();
    if (!shows_all_)
      keep_heaviest(branches, most_tree_children,
                    [](const Branch& one) { return one.module->totals.bytes * one.copies; });
    for (Branch& branch : branches) {
      const Module* module = branch.module;
      for (; module->children.size() == 1; module = module->children.data())
        branch.name += "." + module->children[0].name;
      const std::uint64_t count = copies * branch.copies;
      const std::uint64_t bytes = module->totals.bytes * count;
      rows.push_back({indent + printable(branch.name, longest_name), std::to_string(module->totals.tensors * count),
                      magnitude_text(module->totals.parameters * count), size_text(bytes),
                      percent_text(bytes, whole_bytes_)});
      list_children(*module, indent + "  ", count, depth - 1);
    }
    if (all_branches > branches.size())
      rows.push_back({indent + "... and " + std::to_string(all_branches - branches.size()) + " more"});
  }

  std::uint64_t whole_bytes_;
  bool shows_all_;
};

}  // namespace

std::string tensor_table(const InspectReport& report, bool folds) {
  if (report.tensors.empty()) return {};
  std::vector<Foldable> rows;
  for (const TensorSummary& tensor : report.tensors)
    rows.push_back(
        {tensor.name, std::string(to_string(tensor.dtype)) + shape_text(tensor.shape) + storage_remark(tensor)});
  const auto bytes_in = [&](const Fold& fold) {
    std::uint64_t bytes = 0;
    for (const std::size_t member : fold.members) bytes += report.tensors[member].bytes;
    return bytes;
  };
  std::vector<Fold> shown = fold_names(rows, folds);
  if (folds) keep_heaviest(shown, most_tensor_rows, bytes_in);

  Table table({{"NAME"}, {"DTYPE"}, {"SHAPE"}, {"SIZE", true}, {"XXH128"}, {""}});
  std::size_t hidden = report.tensors.size();
  for (const Fold& fold : shown) {
    const TensorSummary& first = report.tensors[fold.members.front()];
    std::string remarks = storage_remark(first);
    if (fold.members.size() > 1)
      remarks.insert(0, count_text(fold.members.size(), "tensor") + (remarks.empty() ? "" : ", "));
    table.add_row({printable(fold.name, folds ? longest_name : std::string::npos), std::string(to_string(first.dtype)),
                   shape_text(first.shape), first.is_tied ? "" : size_text(bytes_in(fold)), first.xxh128, remarks});
    hidden -= fold.members.size();
  }
  return "\n" + table.render() +
         (hidden == 0
              ? ""
              : "... and " + count_text(hidden, "more tensor") + " (the largest are shown; --all lists every one)\n");
}

std::string statistics_table(const InspectReport& report) {
  if (report.tensors.empty()) return {};
  std::vector<Foldable> rows;
  for (const TensorSummary& tensor : report.tensors) rows.push_back({tensor.name});
  Table table({{"NAME"},
               {"DTYPE"},
               {"SHAPE"},
               {"MIN", true},
               {"MAX", true},
               {"MEAN", true},
               {"STD", true},
               {"ZEROS", true},
               {"NAN", true},
               {"INF", true},
               {"HISTOGRAM"},
               {"XXH128"}});
  for (const Fold& fold : fold_names(rows, false)) {
    const TensorSummary& tensor = report.tensors[fold.members.front()];
    const Statistics values = tensor.statistics ? *tensor.statistics : Statistics();
    const auto number = [&](double value) { return values.finite == 0 ? "" : number_text(value); };
    const auto count = [](std::uint64_t value) { return value == 0 ? "" : std::to_string(value); };
    table.add_row({printable(tensor.name, longest_name), std::string(to_string(tensor.dtype)), shape_text(tensor.shape),
                   number(values.min), number(values.max), number(values.mean), number(values.standard_deviation()),
                   values.zeros == 0 ? "" : percent_text(values.zeros, values.finite + values.nans + values.infinities),
                   count(values.nans), count(values.infinities), sparkline(values.histogram), tensor.xxh128});
  }
  return "\n" + table.render();
}

std::string tree_table(const Module& root, bool shows_all) {
  if (root.children.empty()) return {};
  std::size_t depth = shows_all ? SIZE_MAX : 1;
  TreeLister listing(root, depth, shows_all);
  while (!listing.is_complete) {
    TreeLister deeper(root, ++depth, shows_all);
    if (deeper.rows.size() > most_tree_rows) break;
    listing = std::move(deeper);
  }
  Table table({{"MODULE"}, {"TENSORS", true}, {"PARAMETERS", true}, {"SIZE", true}, {"SHARE", true}});
  for (std::vector<std::string>& row : listing.rows) table.add_row(std::move(row));
  return "\n" + table.render() + (listing.is_complete ? "" : "... deeper levels are summed (--all lists them)\n");
}

}  // namespace tensorctl::cli
