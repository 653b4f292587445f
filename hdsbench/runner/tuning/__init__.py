"""`--tune`: hyperparameter search, with equal trial budgets and a selection for each split."""
