"""Asks each pool's collector for its slots, queues, shares and daemons, once a cycle."""
