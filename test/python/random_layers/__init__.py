"""Single layers and their gradients at real sizes, where schedules block, pack and fetch."""
