"""Times a tuner's candidates, on a machine that needs only the runtime."""
