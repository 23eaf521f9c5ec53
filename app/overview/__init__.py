"""The home page, the overview of a survey and its weekly report."""
