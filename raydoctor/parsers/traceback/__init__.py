"""Python tracebacks in every common style, with the wrappers that Ray and its libraries add."""
