"""The texts in which Ray, Python and the kernel report that a process has died."""
