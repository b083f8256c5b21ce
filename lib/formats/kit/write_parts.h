// Writes a file that is a list of storages at offsets.
#pragma once

#include <span>

#include "core/storages.h"
#include "tensorctl/sink.h"

namespace tensorctl {

/// Streams parts at ascending offsets, with zeros between them and up to `byte_size`.
void write_parts(std::span<const StoragePart> parts, std::uint64_t byte_size, Sink& sink, unsigned threads);

}  // namespace tensorctl
