"""Commands and wiring. A service is imported only when its command runs."""
