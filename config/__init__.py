"""Settings, the home folder, errors, and the words that askloop says."""
