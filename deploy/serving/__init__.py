"""Running a policy on another machine: the server, its client, and the messages between them."""
