"""Scripts that run in the interpreter that has Ray, which may not have raydoctor."""
