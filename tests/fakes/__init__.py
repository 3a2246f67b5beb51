"""Servers on loopback that speak each service's protocol, and reject what it rejects."""
