"""`hdsbench check`: the contract that every plugin must satisfy."""
