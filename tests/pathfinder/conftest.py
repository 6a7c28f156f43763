from pathfinder.made_up_machine import machine

__all__ = ["machine"]
