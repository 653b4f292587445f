"""`hdsbench study`: experiments that produce tables and a figure."""
