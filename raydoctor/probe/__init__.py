"""Runs on a node and streams out its files and figures. Python 3.8, standard library only."""
