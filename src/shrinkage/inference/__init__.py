"""What can be trusted: the choice of a method, single effects, discoveries and stable selections."""
