"""`jobtide top`: the latest cycle as a live table."""
