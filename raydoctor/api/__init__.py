"""What the commands do, as functions that never print or exit. The package exports the public ones."""

import logging

# Without a handler, Python would print warnings to standard error.
logging.getLogger("raydoctor").addHandler(logging.NullHandler())
