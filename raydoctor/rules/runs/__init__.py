"""Rules for runs that failed of something that no other rule knows."""
