"""What search reads: derived from SQL, and rebuilt from it at any time."""
