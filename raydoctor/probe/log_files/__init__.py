"""Read, follow and cut a session's logs."""
