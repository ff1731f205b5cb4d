"""What the back ends' code generators share: vector lanes, scratch and math functions."""
