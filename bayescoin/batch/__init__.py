"""The same pipeline, many times: groups, learning curves and simulation."""
