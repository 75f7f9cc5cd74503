#pragma once

namespace patchsweep {

// Gives freed memory back to the system. One thread's is otherwise of no use to another.
void trim_heap();

}  // namespace patchsweep
