"""From the arguments that a user gives to a validated `Problem`, wherever its rows live."""
