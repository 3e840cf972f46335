"""What every layer uses: errors, settings, files, pictures, prompts, devices and a few small layers."""
