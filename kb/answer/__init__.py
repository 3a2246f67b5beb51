"""From ranked passages to what the asker is told."""
