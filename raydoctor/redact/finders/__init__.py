"""Find secrets in plain text: one module for each thing that gives a secret away."""
