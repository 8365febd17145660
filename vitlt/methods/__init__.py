"""What a long-tail method is made of: objectives, optimisers, schedules and phases."""
