// The tensors of a whole module that are no part of its state dict, in a conversion.
#pragma once

#include "formats/kit/output_format.h"
#include "tensorctl/convert.h"

namespace tensorctl {

/// Any format but our own gets a module as its state dict, whose extra keys load_state_dict would refuse. This takes
/// the other tensors out, and names them as a loss.
void leave_out_module_attributes(Checkpoint& checkpoint, const OutputFormat& format, ConvertReport& report);

/// For tensors that the user picked by name: none of them will be left out.
void keep_module_attributes(Checkpoint& checkpoint);

}  // namespace tensorctl
