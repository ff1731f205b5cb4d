"""The stochastic search: Markov chains over short programs."""
