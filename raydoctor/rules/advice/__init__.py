"""Choose what a finding tells the reader to do."""
