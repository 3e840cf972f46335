"""The paper's other arms, and our additions. Each subclasses or wraps the core, which never imports them.

catalogue.py gives them their names, and plugins.py lets you name your own.
"""
