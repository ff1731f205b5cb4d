"""Frontends, which turn models into `dlgraph`."""
