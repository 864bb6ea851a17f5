"""How to read a scheduler."""
