"""The outer loops: the grid, screening, Newton steps, and the drivers of LARS and subset selection."""
