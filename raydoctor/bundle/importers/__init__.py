"""Show any input as a bundle, in four steps: `opening`, `unpack`, `classify`, `merge`. `inputs` runs them."""
