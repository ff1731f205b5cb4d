"""What a script's numbers, operators and keywords mean, natively and in emulation."""
