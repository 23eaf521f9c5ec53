"""Area-level models, which smooth the direct estimates of one or two surveys. The entry point is `fitting`."""
