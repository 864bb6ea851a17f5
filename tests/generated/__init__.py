"""The text in docs/ and ops/ that is made from the code. `make generated` rewrites it."""
