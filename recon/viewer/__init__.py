"""The page in the browser: a run as it trains, and the editing of its solid."""
