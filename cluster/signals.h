#pragma once

namespace patchsweep::cluster {

// Loading libtorch takes long enough for a stop signal to arrive before `main`. A program calls this first of
// all, so that such a signal waits until one of the next two functions says what it means.
void hold_stop_signals();

// Gives them their usual effect.
void release_stop_signals();

// Makes SIGUSR1, SIGTERM and SIGINT a request to stop. A second SIGINT ends the process at once.
void catch_stop_signals();
bool stop_was_signalled();

// While set, a stop signal ends the process at once: for downloads and checks, which have nothing to save.
void stop_at_once_on_signal(bool at_once);

}  // namespace patchsweep::cluster
