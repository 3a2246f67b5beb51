"""One conversation for every chat platform, and a thin adapter for each."""
