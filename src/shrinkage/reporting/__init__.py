"""Pictures and pages: matplotlib plots, the one-file report and the explorer."""
