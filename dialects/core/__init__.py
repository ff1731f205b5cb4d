"""What every op stands on: declaring, registering and verifying ops, and walking the IR."""
