"""The studies of GS-SVM and of HDS-GNN."""
