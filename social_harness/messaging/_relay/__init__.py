"""The relay: the sequencer that orders entries, its stores, and the server that puts it on a network."""
