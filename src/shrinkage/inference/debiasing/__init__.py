"""`debias`: intervals and p-values for single effects."""

from shrinkage.inference.debiasing.api import debias as debias
