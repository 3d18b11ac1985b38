import os
import signal

# A run in the background inherits an ignored SIGINT, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# These would lead raydoctor to a cluster or a Slurm job outside the tests.
for name in list(os.environ):
    if name.startswith(("SLURM", "RAY_ADDRESS", "RAY_API_SERVER_ADDRESS")):
        del os.environ[name]
