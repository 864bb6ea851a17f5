"""What people run or open. Each tool has a command in `cli`."""
