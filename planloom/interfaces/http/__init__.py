"""The HTTP server: the `/v1` API and PromptQL's routes, as thin layers over `Engine`."""
