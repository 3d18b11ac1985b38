"""A throwaway Ray cluster with five real faults."""
