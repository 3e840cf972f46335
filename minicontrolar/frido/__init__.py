"""Frido: feature pyramid diffusion. Read msvq.py, diffusion.py and unet.py first.

Scales and stages are counted from 0, the coarsest, which is the order in which they are generated.
"""
