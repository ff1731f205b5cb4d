"""`dltensor`: ops in destination-passing style, with explicit layouts."""
