"""The Python side of Tributary: `worker` runs functions, and `launcher` runs programs."""
