"""One page on a cell: a verdict, and the evidence for it."""
