"""The path of a small problem in one compiled call, where the interpreter would take most of the time."""
