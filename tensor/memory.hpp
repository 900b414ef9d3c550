#pragma once

/// The memory that spool keeps.
namespace spool {

/// Gives back to the system what spool keeps to make later steps quick: the freed blocks of this
/// thread, of spool's own threads and of GPUs, and the packed copies of weights. No tensor changes.
void release_cached_memory();

}  // namespace spool
