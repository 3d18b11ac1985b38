"""What the autoscaler sees and how it is set up, from collected state, its log or pasted output."""
