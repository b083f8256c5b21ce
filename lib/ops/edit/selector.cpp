// Takes a subtree, filters by globs, and renames, in that order.
#include "ops/edit/selector.h"

#include <re2/re2.h>

#include <algorithm>

#include "core/fail.h"
#include "core/names.h"
#include "core/values/outer_spaces.h"
#include "ops/edit/module_attributes.h"
#include "ops/edit/renaming.h"
#include "ops/folder/components.h"
#include "tensorctl/suggest.h"

namespace tensorctl {
namespace {

std::shared_ptr<const RE2> compiled(const Rename& rename) {
  auto expression = std::make_shared<const RE2>(rename.pattern, RE2::Quiet);
  if (!expression->ok()) {
    fail(ErrorCode::invalid_argument, "{} is not a regular expression: {}", quote(rename.pattern),
         printable(expression->error()));
  }
  if (std::string problem; !expression->CheckRewriteString(rename.text, &problem))
    fail(ErrorCode::invalid_argument, "cannot rename to {}: {}", quote(rename.text), printable(problem));
  if (expression->NumberOfCapturingGroups() != 0 && rename.text.find("$1") != std::string::npos)
    fail(ErrorCode::invalid_argument, "cannot rename to {}: a group is written \\1, not $1", quote(rename.text));
  return expression;
}

std::string hint_for_subtree(std::string_view path, const Checkpoint& checkpoint) {
  std::set<std::string_view> modules;
  std::set<std::string> tops;
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (tensor.name == path) return " (it is a tensor, which a pattern can include)";
    const std::string_view name = tensor.name;
    const std::size_t first = name.find_first_of("./");
    if (first != std::string_view::npos) tops.emplace(name.substr(0, first));
    for (std::size_t end = first; end < path.size() + 40; end = name.find_first_of("./", end + 1))
      modules.insert(name.substr(0, end));
  }
  std::string hint = suggestion(path, std::vector(modules.begin(), modules.end()));
  if (!hint.empty() || tops.empty()) return hint;
  return text(" (the top level has {})", name_list(std::vector(tops.begin(), tops.end())));
}

std::string hint_for_glob(const std::string& glob, const Checkpoint& checkpoint) {
  for (const std::string& wider : {glob + ".*", "*" + glob, "*" + glob + "*"}) {
    const std::span<const Tensor> tensors = checkpoint.tensors();
    if (std::any_of(tensors.begin(), tensors.end(), [&](const Tensor& one) { return matches_glob(wider, one.name); }))
      return text(" (did you mean {}?)", quote(wider));
  }
  return suggestion(glob, checkpoint);
}

}  // namespace

Selector::Selector(const Selection& selection) : selection_(selection), has_matched_rename_(selection.renames.size()) {
  for (const Rename& each : selection.renames) expressions_.push_back(compiled(each));
}

Checkpoint Selector::apply(Checkpoint checkpoint) {
  if (!selection_.subtree.empty()) take_subtree(checkpoint);
  if (!selection_.include.empty() || !selection_.exclude.empty()) filter(checkpoint);
  if (!selection_.renames.empty()) rename(checkpoint);
  return checkpoint;
}

void Selector::require_every_pattern_matched() const {
  if (!selection_.subtree.empty() && !has_found_subtree_)
    fail(ErrorCode::not_found, "the path {} matches no tensor{}", quote(selection_.subtree), subtree_hint_);
  for (const auto* globs : {&selection_.include, &selection_.exclude}) {
    for (const std::string& glob : *globs) {
      if (matched_globs_.contains(glob)) continue;
      const auto hint = glob_hints_.find(glob);
      fail(ErrorCode::not_found, "the pattern {} matches no tensor{}", quote(glob),
           hint == glob_hints_.end() ? "" : hint->second);
    }
  }
  for (std::size_t index = 0; index < expressions_.size(); ++index) {
    if (!has_matched_rename_[index])
      fail(ErrorCode::not_found, "the pattern {} matches no tensor", quote(selection_.renames[index].pattern));
  }
}

void Selector::take_subtree(Checkpoint& checkpoint) {
  std::string_view path = selection_.subtree;
  const auto starts_so = [&](const Tensor& tensor) { return tensor.name.starts_with(path); };
  if (std::none_of(checkpoint.tensors().begin(), checkpoint.tensors().end(), starts_so))
    path = without_outer_spaces(path);
  if (path.ends_with('.') || path.ends_with('/')) path.remove_suffix(1);
  NewNames names;
  for (const Tensor& tensor : checkpoint.tensors()) {
    const std::string& name = tensor.name;
    if (name.starts_with(path) && name.find_first_of("./", path.size()) == path.size())
      names.emplace(name, name.substr(path.size() + 1));
  }
  if (names.empty()) {
    if (subtree_hint_.empty()) subtree_hint_ = hint_for_subtree(path, checkpoint);
    return;
  }
  has_found_subtree_ = true;
  strip_path(checkpoint, names, std::string(path));
  narrow_to_component(checkpoint, path);
}

void Selector::filter(Checkpoint& checkpoint) {
  for (const auto* globs : {&selection_.include, &selection_.exclude}) {
    for (const std::string& glob : *globs) {
      const std::span<const Tensor> tensors = checkpoint.tensors();
      if (std::any_of(tensors.begin(), tensors.end(),
                      [&](const Tensor& one) { return matches_glob(glob, one.name); })) {
        matched_globs_.insert(glob);
      } else if (std::string& hint = glob_hints_[glob]; hint.empty()) {
        hint = hint_for_glob(glob, checkpoint);
      }
    }
  }
  keep_tensors(checkpoint, [&](const std::string& name) { return passes_globs(selection_, name); });
  if (!selection_.include.empty()) keep_module_attributes(checkpoint);
}

void Selector::rename(Checkpoint& checkpoint) {
  NewNames names;
  for (const Tensor& tensor : checkpoint.tensors()) {
    std::string name = tensor.name;
    for (std::size_t index = 0; index < expressions_.size(); ++index) {
      if (RE2::GlobalReplace(&name, *expressions_[index], selection_.renames[index].text) != 0)
        has_matched_rename_[index] = true;
    }
    if (name != tensor.name) names.emplace(tensor.name, std::move(name));
  }
  rename_tensors(checkpoint, names, [&](std::string path) {
    for (std::size_t index = 0; index < expressions_.size(); ++index)
      RE2::GlobalReplace(&path, *expressions_[index], selection_.renames[index].text);
    return path;
  });
}

void keep_tensors(Checkpoint& checkpoint, const std::function<bool(const std::string&)>& keeps) {
  for (Tensor& tensor : checkpoint.take_tensors()) {
    if (keeps(tensor.name)) {
      checkpoint.add(std::move(tensor), no_limits);
    } else {
      checkpoint.origin.left_out.push_back(std::move(tensor.name));
    }
  }
  checkpoint.metadata = without_tensors(
      checkpoint.metadata, [&](const TensorRef& reference) { return checkpoint.find(reference.name) == nullptr; });
}

bool passes_globs(const Selection& selection, const std::string& name) {
  return (selection.include.empty() || matches_any_glob(selection.include, name)) &&
         !matches_any_glob(selection.exclude, name);
}

Checkpoint select(Checkpoint checkpoint, const Selection& selection) {
  Selector selector(selection);
  checkpoint = selector.apply(std::move(checkpoint));
  selector.require_every_pattern_matched();
  return checkpoint;
}

}  // namespace tensorctl
