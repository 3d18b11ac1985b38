"""Typed views of a bundle, parsed on first use. They hide Ray's version differences and judge nothing."""
