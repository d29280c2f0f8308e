"""The page and the HTTP API of `unrain serve`. Requires the `web` extra."""
