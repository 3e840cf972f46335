"""For instructors: the course without its solutions, and grading."""
