"""Where a job spends its time: metrics, task timings, and the state of Ray Data, Train and Serve."""
