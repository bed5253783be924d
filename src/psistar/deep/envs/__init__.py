"""Tasks, and stepping them."""
