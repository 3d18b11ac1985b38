"""Jobs, drivers and other programs: when each ran and how it ended."""
