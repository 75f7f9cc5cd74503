#pragma once

namespace patchsweep::cluster {

// Asks the launcher to kill all ranks but `own`, on whatever host. It does nothing under a launcher without
// PMIx.
void kill_other_ranks(int own, int ranks);

}  // namespace patchsweep::cluster
