"""SQL, the only truth: tables, the engine and migrations."""
