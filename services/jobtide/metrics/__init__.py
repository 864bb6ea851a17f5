"""The series catalogue, and the pure rules that turn observations into points."""
