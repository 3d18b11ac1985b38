"""Read processes, memory and disks from /proc, or with psutil."""
