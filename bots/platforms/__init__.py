"""An adapter for each chat platform."""
