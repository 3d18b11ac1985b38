"""Rules about processes that died."""
