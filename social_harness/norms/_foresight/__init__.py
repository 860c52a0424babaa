"""Works out a move's exposure, by running a norm's own expressions on values that are only partly known."""
