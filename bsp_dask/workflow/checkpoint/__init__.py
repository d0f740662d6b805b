"""A thread's progress: saving it, reading it and editing it."""
