"""Choose logs, fit them to the size cap and write them."""
