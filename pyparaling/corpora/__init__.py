"""One module for each named corpus. `known` lists them."""
