"""Rules about the user's code and the libraries it runs."""
