"""Language models: Claude, and OpenAI-compatible endpoints."""
