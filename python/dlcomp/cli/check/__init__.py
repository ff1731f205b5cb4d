"""What `dlcomp check` compares, bisects and reduces with."""
