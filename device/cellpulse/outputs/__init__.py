"""Where readings go: a live panel, plain lines or JSON."""
