"""`stability_selection`: which variables would be selected again."""

from shrinkage.inference.stability.api import stability_selection as stability_selection
