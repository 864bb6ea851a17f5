"""Environment variables that start with JOBTIDE_ and are not settings."""

# Names the file to which a wrapped job may write what it processed.
COUNTS_VARIABLE = "JOBTIDE_COUNTS_FILE"
