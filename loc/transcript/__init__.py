"""Match the messages that a caller sends against the thread that is stored. No I/O."""
