// Knows the layout of verl's checkpoints.
#include "ops/convert/rank_folders.h"

#include <algorithm>

#include "core/fail.h"
#include "io/origin_places.h"

namespace tensorctl {

void refuse_step_of_verl(const Origin& origin) {
  if (!is_whole_model(origin) || origin.files.empty() || location_of(origin.files.front()).name() != "data.pt") return;
  const Location actor = origin.model_folder->place / "actor";
  if (actor.is_folder())
    fail(ErrorCode::invalid_argument, "this is a step of verl, and no model itself; name {}", quote(actor.label()));
}

void plan_files_beside_ranks(const std::vector<Part>& parts, FolderPlan& plan, std::vector<std::string>& notes) {
  constexpr std::string_view model_files = "huggingface/";
  std::vector<std::string> left_out;
  for (const Part& part : parts) {
    if (part.role != PartRole::companion) continue;
    const bool is_of_component = std::any_of(parts.begin(), parts.end(), [&](const Part& other) {
      return other.role == PartRole::component && part.name.starts_with(other.name + "/");
    });
    const bool is_of_model = part.name.starts_with(model_files);
    if (part.problem || (!is_of_component && !is_of_model)) {
      left_out.push_back(part.name);
      continue;
    }
    if (is_of_component) plan.companions.push_back(part.name);
    if (is_of_model) {
      plan.companions.push_back(part.name.substr(model_files.size()));
      plan.from.moved.emplace(plan.companions.back(), part.name);
    }
  }
  if (!left_out.empty()) notes.push_back("left out the files beside the weights: " + name_list(left_out));
}

}  // namespace tensorctl
