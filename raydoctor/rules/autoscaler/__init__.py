"""Rules about scaling up and down."""
