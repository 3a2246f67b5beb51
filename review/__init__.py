"""Exchanges, votes, badcases and fixes."""
