"""A policy on another machine: the server, the client and what passes between them."""
