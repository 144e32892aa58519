"""Launch, watch, capture, kill, resume."""
