"""Resource requests that wait, and the actors, tasks and placement groups that hold resources."""
