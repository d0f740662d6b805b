"""Running a superstep's tasks on threads or on workers, and surviving lost workers."""
