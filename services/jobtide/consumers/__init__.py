"""Services that deliver events to other systems."""
