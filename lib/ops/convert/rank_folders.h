// What a conversion does with the rest of a folder that many ranks have saved.
#pragma once

#include "ops/convert/folder_plan.h"

namespace tensorctl {

/// Its only file is the state of the data loader, which would pass for the model. Throws Error: invalid_argument.
void refuse_step_of_verl(const Origin& origin);

/// The files beside the ranks' describe that save, and not the output, so they only get a note. But a component needs
/// its own, and verl keeps the model's config and tokenizer in a subfolder, from where they go to the top.
void plan_files_beside_ranks(const std::vector<Part>& parts, FolderPlan& plan, std::vector<std::string>& notes);

}  // namespace tensorctl
