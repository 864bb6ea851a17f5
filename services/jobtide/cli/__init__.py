"""Each command's flags and exit status. A command's code is imported only when it runs."""
