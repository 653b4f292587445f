"""Detection of regressions and improvements between two leaderboards."""
