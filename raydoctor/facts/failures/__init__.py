"""Crashes, deaths, kills and errors, each joined from all the places that report it."""
