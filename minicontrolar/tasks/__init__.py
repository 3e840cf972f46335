"""What the training loop can learn: each task brings its batches, its loss and its sample sheet."""
