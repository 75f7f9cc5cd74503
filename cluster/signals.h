#pragma once

namespace patchsweep {

// Makes SIGUSR1, SIGTERM and SIGINT a request to stop. A second SIGINT ends the process at once.
void catch_stop_signals();
bool stop_was_signalled();

// While set, a stop signal ends the process at once: for downloads and checks, which have nothing to save.
void stop_at_once_on_signal(bool at_once);

}  // namespace patchsweep
