"""`raydoctor run`: run a command as if raydoctor were not there, and write a bundle if it fails."""
