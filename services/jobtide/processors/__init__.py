"""Services that read events and publish what follows from them."""
