"""`dlcomp explain`: what the compiler made of a model, and where its time goes."""
