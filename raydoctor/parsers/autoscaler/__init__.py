"""The text formats of Ray's autoscaler: `ray status` and `monitor.log`."""
