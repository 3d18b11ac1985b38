"""Rules about memory, the object store and disks."""
