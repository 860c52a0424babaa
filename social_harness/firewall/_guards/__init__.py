"""The guards. Each protects one kind of thing that a move can promise or reveal."""
