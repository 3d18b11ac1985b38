"""What `logs` and `show` print: parts of the input, chosen but not judged."""
