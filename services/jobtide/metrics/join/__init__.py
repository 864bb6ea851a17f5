"""The join of each scheduler's observations, with one module for each scheduler."""
