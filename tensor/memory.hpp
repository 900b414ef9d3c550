#pragma once

namespace spool {

/// Gives back to the system what spool keeps to make later steps quick: the freed blocks of this
/// thread and of spool's own threads, and the packed copies of weights. No tensor changes.
void release_cached_memory();

}  // namespace spool
