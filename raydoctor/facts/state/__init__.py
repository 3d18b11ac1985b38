"""Ray's state tables: nodes, jobs, actors, tasks, objects and placement groups."""
