"""Show text to the finders as its program wrote it, without prefixes, formatting and encodings."""
