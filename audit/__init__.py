"""The daily check that answers stay right."""
