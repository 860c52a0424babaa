"""Where a relay keeps its key and its logs: SQLite for one process, or PostgreSQL for several."""
