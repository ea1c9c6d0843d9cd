"""All that reaches a vision-language model, shared by training and deployment."""
