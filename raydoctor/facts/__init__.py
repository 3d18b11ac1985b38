"""Typed, lazily parsed views of a bundle. They hide Ray's version differences and pass no verdicts."""
