#pragma once

/// The threads that large ops share.
namespace spool {

/// How many threads one large op may use. It starts as `OMP_NUM_THREADS`, or else as the number
/// of processors that this process may run on, or of the whole ones in its container's CPU quota
/// if those are fewer.
int num_threads();
/// Sets how many threads one large op may use, for the whole process.
void set_num_threads(int count);

}  // namespace spool
