"""What every service needs to run: settings, health, logs, state and the service table."""
