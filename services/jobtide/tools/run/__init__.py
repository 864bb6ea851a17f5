"""`jobtide run`: the central services in one process."""
