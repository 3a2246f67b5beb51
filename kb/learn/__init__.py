"""What votes and fixes teach search."""
