// Ending cleanly on a signal.
#pragma once

namespace tensorctl::cli {

/// From now on Ctrl-C, SIGTERM and SIGHUP remove unfinished outputs before they end the process.
/// Call it before any other thread starts.
void clean_up_on_signals();

}  // namespace tensorctl::cli
