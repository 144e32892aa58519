"""Journal and logs to findings and a class. No processes, no network."""
