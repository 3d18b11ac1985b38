"""The rule catalogue: one TOML file per rule, and typed checks where a rule needs logic."""
