"""A throwaway Ray cluster with real faults, a failed job and a slow job."""
