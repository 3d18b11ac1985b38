"""One folder for each system that schedules Ray: how to reach its hosts, and read its own records."""
